"""Scene files as people and other programs write them."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from tests.datasets.writers import save
from tests.specimens import needles
from unposed3d import InputError
from unposed3d.scene import Scene, read_description
from unposed3d.scene.cars.placing import check_within_sight
from unposed3d.scene.world.scene import mounted
from unposed3d.splatfiles import write_ply

CAMERA = {"intrinsics": [60, 60, 32, 18], "height": 1.65}
THING = {"position": [9, 0, 0], "size": [4.2, 1.8, 1.5]}


@pytest.fixture
def described(tmp_path):
    (folder := tmp_path / "log").mkdir()
    Image.new("RGB", (64, 36), "white").save(folder / "a.png")
    for name, metre in (("metres", 1), ("millimetres", 1000)):
        np.save(folder / f"{name}.npy", np.linspace(2, 80, 36 * 64).reshape(36, 64) * metre)
        np.tile(np.float32([9 * metre, 0, -metre, 0.5]), (5, 1)).tofile(folder / f"{name}.bin")

    def read(frame=(), **record):
        shared = {"camera": CAMERA, "lidar": {"to_camera": mounted(0.1, 0).tolist()}}
        frames = [{"image": "log/a.png", **dict(frame)}]
        (tmp_path / "scene.json").write_text(json.dumps(shared | {"frames": frames} | record))
        description = read_description(tmp_path / "scene.json")
        return description, description.scene.undrawn(0)

    return read


def test_every_path_may_have_backslashes(described, tmp_path):
    files = {"image": r"log\a.png", "depth": r".\log\metres.npy", "lidar": r"log\metres.bin"}
    cars = [{"asset": r"cars\red", "position": [9, 0]}]
    description, frame = described(files | {"objects": [THING | {"mask": r"log\a.png"}]}, cars=cars)
    assert (frame.name, frame.depth.min(), len(frame.sweep.rows), frame.objects[0].mask.all()) == ("a", 2, 5, True)
    assert description.cars[0].vehicle == tmp_path / "cars/red"
    assert all(file.exists() for file in description.scene.files)

    write_ply(needles(9, 0).splats, tmp_path / "log/a.ply")
    splats, camera = {"file": r"log\a.ply", "up": "z", "scale": 1}, CAMERA | {"size": [64, 36]}
    assert len(described(splats=splats, camera=camera, frames=[{}])[1].splats) == 9


def test_whole_numbers_may_be_written_as_floats(described):
    frame = {"camera": {"size": [64.0, 36.0]}, "objects": [THING | {"occlusion": 1.0}]}
    assert described(frame, format_version=1.0)[1].objects[0].occlusion == 1
    with pytest.raises(InputError, match="size"):
        described({"camera": {"size": [64.5, 36]}})


def test_a_repeated_key_is_not_dropped(tmp_path):
    (tmp_path / "scene.json").write_text('{"cars": [{"asset": "a"}], "cars": [{"asset": "b"}]}')
    with pytest.raises(InputError, match=r"scene\.json.*'cars' twice"):
        read_description(tmp_path / "scene.json")


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        ({"camera": {"intrinsics": [4.2, 4.2, 32, 18]}}, "focal lengths must be in pixels.*millimetres"),
        ({"camera": {"height": 1650}}, "height must be in metres"),
        ({"objects": [THING | {"size": [4200, 1800, 1500]}]}, "size of a labelled Car must be in metres"),
        ({"depth": "log/millimetres.npy"}, "depths must be in metres.*depth_scale"),
        ({"lidar": "log/millimetres.bin"}, "points must be in metres"),
    ],
)
def test_millimetres_are_named(described, frame, cause):
    with pytest.raises(InputError, match=cause):
        described(frame)


def test_depths_in_millimetres_are_read_with_their_scale(described):
    assert described({"depth": "log/millimetres.npy"}, depth_scale=1000)[1].depth.max() == 80


def test_a_car_must_come_within_sight_of_a_camera():
    eyes = torch.tensor([[0, 0, 1.65], [11_950, -2000, 1.65]])
    check_within_sight(1, torch.tensor([[12_000.0, -2000, 0]] * 2), eyes)
    with pytest.raises(InputError, match=r"car 1 .* 12,166 m .* millimetres"):
        check_within_sight(1, torch.tensor([[12_000.0, -2000, 0]]), eyes[:1])


def test_a_kitti_sequence_lists_every_file_that_it_reads(tmp_path):
    photos = [save(tmp_path / f"image_02/0001/{number:06}.png") for number in range(3)]
    files = Scene.from_kitti(photos[0].parent).files
    assert set(files) >= {*photos, tmp_path / "calib/0001.txt", tmp_path / "velodyne/0001/000002.bin"}
