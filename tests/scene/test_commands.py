import copy
import importlib
import json
import math
import shutil
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from tests.scene.street import CAMERA_HEIGHT, LEFT_KERB, LENS, PAVEMENTS, RIGHT_KERB, Street, red_car
from unposed3d import InputError, Vehicle
from unposed3d.cli.main import main
from unposed3d.scene import Box, Placement, Scene, augment, insert, read_description
from unposed3d.scene.augmenting import kitti_copy
from unposed3d.scene.augmenting.resuming import teacher_digest
from unposed3d.scene.harmonizing.teacher import TeacherNetwork
from unposed3d.scene.world.scene import mounted

PARKED = Box((38, 0, 0), (4.2, 1.8, 1.5), 0)
QUICK = {"harmonize": False, "segment": False}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    red_car().save(folder / "red")
    return folder


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = tmp_path_factory.mktemp("kitti")
    Street(PAVEMENTS, (PARKED,)).write_kitti(root / "training", "000000")
    Street(PAVEMENTS).write_kitti(root / "training", "000001", "jpg")
    Street(PAVEMENTS, (PARKED,)).write_kitti(root / "training", "000002")
    Street(PAVEMENTS).write_kitti(root / "testing", "000000")
    shutil.rmtree(root / "testing/label_2")
    (root / "ImageSets").mkdir()
    (root / "ImageSets/train.txt").write_text("000000\n000001")
    (root / "ImageSets/val.txt").write_text("000002\n")
    return root


@pytest.fixture(scope="module")
def augmented(source, library, tmp_path_factory):
    out, before = tmp_path_factory.mktemp("augmented") / "out", contents(source)
    main(["augment", str(source), "--library", str(library), "--out", str(out), "--no-harmonize", "--no-segment"])
    assert contents(source) == before
    return out


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def points_in_boxes(folder, name):
    """Read as detectors do: calibration rows by number, fields split at single spaces, DontCare rows last."""
    lines = (folder / "calib" / f"{name}.txt").read_text().splitlines()
    rectify, to_camera = (np.array(lines[row].split(" ")[1:], float).reshape(3, -1) for row in (4, 5))
    rows = [line.strip().split(" ") for line in (folder / "label_2" / f"{name}.txt").read_text().splitlines()]
    kinds = [row[0] == "DontCare" for row in rows]
    assert kinds == sorted(kinds)
    assert all(len(row) == 15 and int(row[2]) < 4 for row in rows)
    points = np.fromfile(folder / "velodyne" / f"{name}.bin", np.float32).reshape(-1, 4)[:, :3]
    points = (points @ to_camera[:, :3].T + to_camera[:, 3]) @ rectify.T
    counts = []
    for row in rows[: kinds.count(False)]:
        height, width, length, *location, turn = map(float, row[8:])
        x, y, z = (points - location).T
        along, across = x * math.cos(turn) - z * math.sin(turn), x * math.sin(turn) + z * math.cos(turn)
        counts.append(
            int(((abs(along) <= length / 2) & (abs(across) <= width / 2) & (-height <= y) & (y < -0.02)).sum())
        )
    return counts


def test_augment_writes_a_data_set_that_detectors_read(source, augmented):
    splits = {path.stem: [int(line) for line in path.open()] for path in (augmented / "ImageSets").iterdir()}
    assert splits == {"train": [0, 1], "val": [2], "trainval": [0, 1, 2], "test": [0]}
    for name in ("000000", "000001"):
        cars = json.loads((augmented / f"training/inserted/{name}.json").read_text())["cars"]
        counts, mask = (
            points_in_boxes(augmented / "training", name),
            Image.open(augmented / f"training/inserted/{name}.png"),
        )
        assert len(cars) == len(counts) - (name == "000000") >= 2
        assert set(np.unique(mask)) == {0, *(car["number"] for car in cars)}
        assert sum(min(counts[car["row"]], car["lidar_points"]) for car in cars) >= 0.98 * sum(
            car["lidar_points"] for car in cars
        )
        assert all(RIGHT_KERB < car["position"][1] < LEFT_KERB and car["lidar_points"] for car in cars)
        assert Image.open(augmented / f"training/image_2/{name}.png").format == "PNG"
    before, after = contents(source), contents(augmented)
    kept = [path for path in before if "000002" in path or path.startswith("testing") or "calib" in path]
    assert len(kept) == 9
    assert all(after[path] == before[path] for path in kept)


def test_a_run_that_was_cut_short_resumes_to_the_same_files(source, library, augmented, tmp_path, monkeypatch):
    def die_in_the_second_frame(frame, target, finish=kitti_copy.copy_geometry):
        if frame.name == "000001":
            (target.image.parent / ".unposed3d-x.partial").mkdir()
            raise KeyboardInterrupt
        finish(frame, target)

    with monkeypatch.context() as patch:
        patch.setattr(kitti_copy, "copy_geometry", die_in_the_second_frame)
        with pytest.raises(KeyboardInterrupt):
            augment(source, library, tmp_path, **QUICK)
    assert not (tmp_path / "ImageSets").exists()
    with pytest.raises(InputError, match="another seed"):
        augment(source, library, tmp_path, seed=1, **QUICK)
    assert augment(source, library, tmp_path, **QUICK).resumed == 1
    assert contents(tmp_path) == contents(augmented)
    assert not list(tmp_path.rglob("*.partial"))


@pytest.fixture
def rerun(source, library, augmented, tmp_path, monkeypatch):
    """Copies of a finished run and its inputs, in the current folder, and a call that runs it again."""
    monkeypatch.chdir(tmp_path)
    for name, folder in {"source": source, "library": library, "out": augmented}.items():
        shutil.copytree(folder, name)
    return partial(augment, "source", "library", "out", **QUICK)


@pytest.mark.parametrize(
    "path",
    [
        *(f"source/training/{name}" for name in ("calib/000001.txt", "image_2/000002.png", "planes/000000.txt")),
        "library/red/vehicle.ply",
    ],
)
def test_a_frame_whose_input_changed_is_not_done_already(rerun, path):
    assert rerun().resumed == 2
    Path(path).parent.mkdir(exist_ok=True)
    with open(path, "ab") as file:
        file.write(b"\n")
    with pytest.raises(InputError, match=r"was made before its .* changed.*--overwrite"):
        rerun()


def test_overwriting_redoes_only_what_changed_as_a_new_run_would(rerun):
    Path("source/ImageSets/train.txt").write_text("000000")
    Path("source/ImageSets/val.txt").write_text("000001\n000002")
    Path("out/training/notes.txt").write_text("mine")
    assert rerun(overwrite=True).resumed == 1
    before, after = contents(Path("source")), contents(Path("out"))
    assert after["training/velodyne/000001.bin"] == before["training/velodyne/000001.bin"]
    assert "training/inserted/000001.json" not in after
    assert after["training/notes.txt"] == b"mine"


def test_a_teacher_is_known_by_its_code_and_weights(tmp_path, monkeypatch):
    (tmp_path / "dimming.py").write_text("def dim(picture, by=1): ...")
    monkeypatch.syspath_prepend(tmp_path)
    dim = importlib.import_module("dimming").dim
    networks = [TeacherNetwork(), TeacherNetwork()]
    teachers = [None, dim, partial(dim, by=2), partial(dim, by=3), *(network.match for network in networks)]
    digests = [teacher_digest(teacher) for teacher in teachers]
    assert teacher_digest(copy.deepcopy(networks[1]).match) == digests[-1]
    (tmp_path / "dimming.py").write_text("def dim(picture, by=1): return picture")
    assert len({*digests, teacher_digest(dim)}) == len(teachers) + 1


def test_frames_of_version_0_2_are_kept_with_a_warning(rerun):
    shutil.rmtree("out/inputs")
    done = rerun()
    assert done.resumed == 2
    assert "kept 4 frames" in done.warnings[0]


def test_damaged_and_doubtful_cars_are_left_out_and_a_mended_one_resumes(rerun, augmented, capsys):
    replace(red_car(), confidence=0.2).save("library/doubtful")
    red_car().save("library/cut")
    Path("library/cut/vehicle.ply").write_bytes(b"ply")
    Path("out/training/calib/000001.txt").unlink()  # as if it was killed there
    with pytest.raises(SystemExit, match="left out 1 damaged asset"):
        main(["augment", "source", "--library", "library", "--out", "out", "--no-harmonize", "--no-segment"])
    doubts, failure = capsys.readouterr().err.splitlines()
    assert "left out 1 of the 3 cars" in doubts
    assert failure.startswith("failed: cut: ")
    assert contents(Path("out")) == contents(augmented)
    red_car().save("library/cut", overwrite=True)
    assert rerun().resumed == 2


def test_all_of_kitti_needs_its_splits(library, tmp_path):
    (tmp_path / "kitti/training/image_2").mkdir(parents=True)
    for number in range(7481):
        (tmp_path / f"kitti/training/image_2/{number:06}.png").touch()
    with pytest.raises(InputError, match=r"validation frames would be altered.*--splits"):
        augment(tmp_path / "kitti", library, tmp_path / "out")


def test_files_saved_by_windows_give_the_same_data_set(source, library, augmented, tmp_path):
    shutil.copytree(source, tmp_path / "source")
    for path in (tmp_path / "source").rglob("*.txt"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n\r\n"))
    augment(tmp_path / "source", library, tmp_path / "out", **QUICK)
    written, expected = (contents(folder / "training") for folder in (tmp_path / "out", augmented))
    assert {path: data.rstrip() for path, data in written.items()} == {
        path: data.rstrip() for path, data in expected.items()
    }


def test_a_flat_folder_is_all_for_training_and_a_frame_without_road_gets_no_car(library, tmp_path):
    Street((Box((6, 0, 0), (1, 30, 5), 0),)).write_kitti(tmp_path / "flat", "000007")
    (tmp_path / "flat/label_2/000007.txt").write_text("")
    done = augment(tmp_path / "flat", library, tmp_path / "out", **QUICK)
    assert (done.frames, done.cars, len(done.warnings)) == (1, 0, 2)
    assert (tmp_path / "out/training/label_2/000007.txt").read_text().startswith("DontCare")
    assert (tmp_path / "out/ImageSets/val.txt").read_text() == ""


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("training/calib/000001.txt", None, "calib.000001.txt"),
        ("training/calib/000002.txt", "P2: 1 2 three", "calib.000002.txt"),
        ("training/label_2/000000.txt", "Car 0 0", "label_2.000000.txt"),
        ("training/velodyne/000001.bin", None, "000001.bin is missing"),
        ("training/velodyne/000002.bin", "cut off", "000002.bin is cut off"),
        ("ImageSets/val.txt", "000001", "in both"),
        ("ImageSets/train.txt", "000009", "000009"),
    ],
)
def test_a_bad_source_is_named_before_anything_is_written(source, library, tmp_path, path, text, message):
    damaged = shutil.copytree(source, tmp_path / "source") / path
    damaged.unlink() if text is None else damaged.write_text(text)
    with pytest.raises(InputError, match=message):
        augment(tmp_path / "source", library, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_augment_writes_neither_into_its_source_nor_over_other_files(source, library, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for out, message in ((source / "more", "inside"), (source.parent, "inside"), (tmp_path, "not empty")):
        with pytest.raises(InputError, match=message):
            augment(source, library, out)


def test_insert_into_a_photo_with_a_teacher_and_keep_the_asset(source, library, tmp_path):
    camera = ["--intrinsics", *map(str, LENS), "--camera-height", str(CAMERA_HEIGHT)]
    options = ["--teacher", "PIL.ImageOps:invert", "--save-assets", "--out", str(tmp_path / "out")]
    main(
        [
            "insert",
            str(source / "training/image_2/000001.jpg"),
            *camera,
            "--car",
            str(library / "red"),
            "12",
            "-1",
            "-20",
            *options,
        ]
    )
    (car,) = json.loads((tmp_path / "out/labels/000001.json").read_text())["cars"]
    assert (*car["position"], car["heading"]) == pytest.approx((12, -1, 0, -20), abs=1e-3)
    mask, depth = np.array(Image.open(tmp_path / "out/masks/000001.png")), np.load(tmp_path / "out/depth/000001.npy")
    assert 9 < np.median(depth[mask == 1]) < 12
    red, green, _ = Vehicle.load(tmp_path / "out/assets/car-1").splats.colors.mean(0)
    assert green > red


def test_insert_into_a_kitti_frame_gives_kitti_labels(source, library, tmp_path):
    car = ["--car", str(library / "red"), "12", "0", "90"]
    main(
        ["insert", str(source / "training/image_2/000000.png"), *car, "--no-harmonize", "--out", str(tmp_path / "out")]
    )
    rows = [line.split() for line in (tmp_path / "out/label_2/000000.txt").read_text().splitlines()]
    assert [(row[0], row[2]) for row in rows] == [("Car", "2"), ("Car", "0"), ("DontCare", "-1")]
    assert [float(value) for value in rows[1][11:14]] == pytest.approx([0, CAMERA_HEIGHT, 12], abs=0.03)
    assert (tmp_path / "out/lidar/000000.bin").stat().st_size % 16 == 0


def test_a_described_sequence_equals_the_same_frames_in_python(library, tmp_path):
    frame = Street((Box((7, 0.3, 0), (0.4, 0.4, 3), 0),)).frame(lidar=True, depth=True)
    Image.fromarray(frame.image.permute(1, 2, 0).numpy()).save(tmp_path / "a.png")
    Image.fromarray((frame.depth.clamp_max(250) * 256).numpy().astype(np.uint16)).save(tmp_path / "depth.png")
    torch.nn.functional.pad(frame.sweep.rows, (0, 1), value=7).numpy().tofile(tmp_path / "a.bin")
    files, track = {"image": "a.png", "depth": "depth.png", "lidar": "a.bin"}, [[0, 14, -1], [1, 14, 0]]
    record = {
        "camera": {"intrinsics": LENS, "height": CAMERA_HEIGHT},
        "lidar": {"to_camera": (frame.camera.world_to_camera @ frame.sweep.to_world).tolist(), "columns": 5},
        "depth_scale": 256,
        "frames": [files, files | {"name": "b", "camera": {"position": [0, 0, 1.65], "look_at": [9, 0, 1.65]}}],
        "cars": [{"asset": str(library / "red"), "track": track}],
    }
    (tmp_path / "scene.json").write_bytes(b"\xef\xbb\xbf" + json.dumps(record).encode())
    main(["insert", str(tmp_path / "scene.json"), "--no-harmonize", "--out", str(tmp_path / "out")])
    expected = insert(Scene([frame] * 2), [Placement(red_car(), track=track)], **QUICK)[1]
    assert abs(np.array(Image.open(tmp_path / "out/images/b.png"), int) - np.array(expected.image)).mean() < 0.05
    rows = np.fromfile(tmp_path / "out/lidar/b.bin", np.float32).reshape(-1, 5)
    assert len(rows) == pytest.approx(len(expected.sweep.rows), abs=10)
    assert (rows[:, 4] == 7).all()


def test_a_frames_camera_takes_what_it_leaves_out_from_the_shared_one(tmp_path):
    Image.new("RGB", (40, 30)).save(tmp_path / "a.png")
    cameras = [{}, {"pitch": 10}, {"height": 2}, {"world_to_camera": mounted(3, 0)[:3].tolist()}]
    frames = [{"image": "a.png", "name": str(number), "camera": camera} for number, camera in enumerate(cameras)]
    record = {"camera": {"intrinsics": LENS, "height": 1.5, "pitch": 4}, "frames": frames}
    (tmp_path / "scene.json").write_text(json.dumps(record))
    scene = read_description(tmp_path / "scene.json").scene
    for index, expected in enumerate([(1.5, 4), (1.5, 10), (2, 4), (3, 0)]):
        torch.testing.assert_close(scene.undrawn(index).camera.world_to_camera, mounted(*expected))


def test_a_teacher_is_imported_from_the_current_folder(source, library, tmp_path, monkeypatch):
    (tmp_path / "my_teacher.py").write_text("def night(picture):\n    return picture.point(lambda value: 0)\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    car = ["--car", str(library / "red"), "12", "0", "90", "--teacher", "my_teacher:night"]
    main(["insert", str(source / "training/image_2/000001.jpg"), *car, "--save-assets", "--out", "out"])
    assert Vehicle.load("out/assets/car-1").splats.colors.mean() < 0.05


def test_a_described_splat_scene(shared_data, library, tmp_path):
    record = {
        "splats": {"file": str(shared_data / "formats/splats/guitar.compressed.ply"), "up": "-y", "scale": 2},
        "camera": {"intrinsics": [200, 200, 160, 100], "size": [320, 200]},
        "frames": [{"camera": {"position": [0, -1, -6], "look_at": [0, -1, 0]}}],
        "ground_height": -0.5,
        "cars": [{"asset": str(library / "red"), "position": [0, 4]}],
    }
    (tmp_path / "scene.json").write_text(json.dumps(record))
    described = read_description(tmp_path / "scene.json")
    composite = insert(described.scene, described.cars, **QUICK)[0]
    assert composite.cars[0].box.position == pytest.approx((0, 4, -0.5), abs=1e-3)
    assert (composite.instances == 1).sum() > 500
    assert (composite.frame.depth > 0).sum() > 500


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ([], "object"),
        ({}, "needs `frames`"),
        ({"format_version": 2}, "newer"),
        ({"frames": [{"imgae": "a.png"}]}, "imgae"),
        ({"frames": [{"image": "a.png"}] * 2}, "two frames"),
        ({"frames": [{"image": "b.png"}]}, "b.png"),
        ({"frames": [{"image": "a.png"}], "camera": {"height": 1.5}}, "intrinsics"),
        ({"frames": [{"image": "a.png"}], "camera": {"intrinsics": LENS}}, "needs one of"),
        ({"frames": [{"image": "a.png", "camera": {"height": 1, "position": [0, 0, 2]}}]}, "needs one of"),
        ({"frames": [{"image": "a.png", "camera": {"position": [0, 0, 2], "look_at": [0, 0, 0]}}]}, "over or under"),
        ({"frames": [{"image": "a.png", "camera": {"intrinsics": [[9, 0, 0], [0, 9, 0], [5, 5, 1]]}}]}, "transposed"),
        ({"frames": [{"image": "a.png", "camera": {"world_to_camera": mounted(2, 0).T.tolist()}}]}, "transposed"),
        ({"frames": [{"image": "a.png", "name": "../a"}]}, "file name"),
        ({"frames": [{"image": "a.png", "depth": "a.png"}]}, "depth_scale"),
        ({"frames": [{"image": "a.png", "lidar": "a.png"}]}, "to_camera"),
        ({"frames": [{"image": "a.png", "camera": {"size": [9, 9]}}]}, "its camera is 9×9"),
        (
            {"frames": [{"image": "a.png", "camera": {"distortion": {"model": "fisheye", "coefficients": [1]}}}]},
            "with 4",
        ),
    ],
)
def test_a_bad_description_gets_one_line_and_leaves_nothing(record, message, library, tmp_path):
    Image.new("RGB", (40, 30)).save(tmp_path / "a.png")
    record = {"camera": {"intrinsics": LENS, "height": 1.5}} | record if isinstance(record, dict) else record
    (tmp_path / "scene.json").write_text(json.dumps(record))
    car = ["--car", str(library / "red"), "-9", "0", "0"]
    with pytest.raises(SystemExit, match=message):
        main(["insert", str(tmp_path / "scene.json"), *car, "--no-harmonize", "--out", str(tmp_path / "out")])
    assert {path.name for path in tmp_path.iterdir()} == {"a.png", "scene.json"}


def test_a_real_sequence_where_sam_outlines_the_car_in_front(shared_data):
    scene = Scene.from_kitti(shared_data / "kitti/tracking/image_02/0001", speed=11)
    assert len(scene) == 31
    frame = scene.undrawn(30)  # which has labels but no lidar
    assert frame.eye[0] == pytest.approx(33, abs=0.01)
    nearest = min((thing for thing in frame.objects if thing.occlusion == 0), key=lambda thing: thing.box.position[0])
    behind = frame.eye[:2] + 1.35 * (torch.tensor(nearest.box.position[:2]) - frame.eye[:2])
    composite = insert(Scene([frame]), [Placement(red_car(), behind.tolist(), 90)], harmonize=False)[0]
    mask = composite.frame.objects[frame.objects.index(nearest)].mask
    assert (composite.instances[mask] > 0).float().mean() < 0.03
    assert 0.2 < composite.cars[0].hidden < 0.95
