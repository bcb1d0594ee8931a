"""Every parser of ours reads a damaged file or refuses it in one line. Set MUTATIONS for a longer search."""

import gzip
import json
import os
import random
import re
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from plyfile import PlyData, PlyElement
from safetensors.numpy import load_file, save

from tests.datasets.writers import save as save_photo
from tests.datasets.writers import write, write_3drealcar, write_kitti_calibration, write_nuscenes
from tests.specimens import needles
from tests.toys import camera_at
from unposed3d import InputError, Vehicle
from unposed3d.asset import PhotoCamera
from unposed3d.asset.collection import Entry, read_index, write_index
from unposed3d.asset.filming import read_cameras
from unposed3d.datasets import prepared, read_cars
from unposed3d.geometry.lens import Distortion
from unposed3d.geometry.views import View
from unposed3d.scene import read_description
from unposed3d.splatfiles import read_splats, write_ply, write_spz

MUTATIONS = int(os.environ.get("MUTATIONS", "150"))
ODD_VALUES = [None, True, 0, -1, 0.5, 7, 1e39, 10**400, float("nan"), float("inf"), "", "x", "\0", "\ud800", [], {}]
ODD_WORDS = [b"", b"0", b"-1", b"0.5", b"7", b"1e39", b"9" * 400, b"nan", b"x", b"\0", b"\xff", b'"', b"\n", b"list"]
CAMERA = camera_at(40, width=64, height=36)
LENS, POSE, SIZE = CAMERA.intrinsics.tolist(), CAMERA.world_to_camera.tolist(), [4, 2, 1.5]
PHOTO_CAMERA = PhotoCamera.of("a.png", CAMERA, Distortion("opencv", (0.1, 0, 0, 0)))
VIEW = View(torch.zeros(3, 36, 64), torch.ones(36, 64), CAMERA)
DISTORTION = asdict(PHOTO_CAMERA.distortion)


def with_odd_value(value, chance):
    """JSON with one value, at any depth, replaced or removed."""
    if not (value and isinstance(value, list | dict)) or chance.random() < 0.1:
        return chance.choice([*ODD_VALUES, [value], [value, value]])
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.1:
        del value[key]
    else:
        value[key] = with_odd_value(value[key], chance)
    return value


def mutated(path, chance):
    data = path.read_bytes()
    if path.suffix in (".json", ".jsonl") and chance.random() < 0.8:
        return json.dumps(with_odd_value(json.loads(data), chance)).encode()
    if path.suffix == ".safetensors" and chance.random() < 0.8:
        header = with_odd_value(prepared.read_header(path), chance)
        return save(load_file(path), {"unposed3d": json.dumps(header)})
    if path.suffix == ".spz" and chance.random() < 0.8:
        return gzip.compress(with_odd_bytes(gzip.decompress(data), chance))
    return with_odd_bytes(data, chance)


def with_odd_bytes(data, chance):
    words = list(re.finditer(rb"[\w.-]+", data))
    if words and chance.random() < 0.5:
        word = chance.choice(words)
        return data[: word.start()] + chance.choice([*ODD_WORDS, chance.choice(words)[0]]) + data[word.end() :]
    place = chance.randrange(chance.choice([16, len(data), len(data)]))
    return data[:place] + chance.choice([b"", data[place + 9 :], *[chance.randbytes(1) + data[place + 1 :]] * 3])


def rewrite(path, data):
    path.unlink()  # writing over a file waits for the disk
    path.write_bytes(data)


# Each of these writes a sample, and gives the files to damage and a call that reads them.


def data_set(folder, *files):
    return files, lambda: list(read_cars(folder))


def splat_file(path):
    return [path], lambda: read_splats(path)


def kitti(folder):
    save_photo(folder / "image_2/000000.png")
    labels = write(folder / "label_2/000000.txt", "Car 0.2 1 -1.57 10 5 50 30 1.5 1.6 3.9 0 1.65 10 -1.57\n")
    return data_set(folder, labels, write_kitti_calibration(folder / "calib/000000.txt"))


def manifest(folder):
    line = {"car_id": "a", "image": "a.png", "box": [1, 2, 30, 40], "mask": "m.png", "size": SIZE, "visible": 1}
    line |= {"intrinsics": LENS, "pose": POSE, "distortion": DISTORTION, "format_version": 1}
    return data_set(folder, write(folder / "manifest.jsonl", line))


def nerfstudio(folder):
    frame = {"file_path": save_photo(folder / "a.png").name, "mask_path": "m.png", "transform_matrix": POSE}
    lens = {"w": 64, "h": 36, "fl_x": 60, "fl_y": 61, "cx": 32, "cy": 18, "k1": 0.1, "camera_model": "OPENCV"}
    vehicle = {"length": 4, "width": 2, "height": 1.5}
    return data_set(folder, write(folder / "transforms.json", {**lens, "vehicle": vehicle, "frames": [frame]}))


def cfv(folder):
    return data_set(folder, write(folder / "train.csv", "image_path,angle,x1,y1,x2,y2\n001/a.jpg,12.5,1,2,30,20\n"))


def cfv_metadata(folder):
    row = {"file_name": "a.jpg", "identity": 3, "angle": 12.5, "x1": 1, "y1": 2, "x2": 30, "y2": 20}
    return data_set(folder, write(folder / "metadata.jsonl", row))


def mad_cars(folder):
    table = write(folder / "some.csv", "car_id,view_id,url\n7,2,u\n9,0,v\n")
    return data_set(table, table)


def nurec(folder):
    views = {"frame_filenames": ["a.png"], "mask_filenames": ["m.png"], "normalized_cam_positions": [[1, 0, 0]]}
    views |= {"cam_dists": [10], "cam_fovs": [40], "object_lwh": SIZE}
    return data_set(folder, write(folder / "input_views/camera.json", views))


def raw_3drealcar(folder):
    save_photo(folder / "frame_00000.jpg")
    record = {"intrinsics": np.ravel(LENS).tolist(), "cameraPoseARFrame": np.ravel(POSE).tolist()}
    return data_set(folder, write(folder / "frame_00000.json", record))


def processed_3drealcar(folder):
    write_3drealcar(folder, [VIEW], torch.tensor([[-2.0, -1, 0], [2, 1, 1.5]]), torch.eye(4))
    model = folder / "colmap_processed/pcd_rescale/sparse/0"
    return data_set(folder, model / "cameras.bin", model / "images.bin", model / "meta.json")


def text_colmap(folder):
    cameras = write(folder / "cameras.txt", "1 OPENCV 64 36 60 61 32 18 0.1 0 0 0\n")
    return data_set(folder, cameras, write(folder / "images.txt", "1 1 0 0 0 1 2 3 1 a.jpg\n5 5 -1\n"))


def nuscenes(folder):
    write_nuscenes(folder)
    return data_set(folder, *sorted(folder.glob("*/*.json")))


def ply(folder):
    write_ply(needles(2, 1).splats, folder / "a.ply")
    return splat_file(folder / "a.ply")


def text_ply(folder):
    (binary,), _ = ply(folder)
    PlyData(PlyData.read(binary).elements, text=True).write(folder / "text.ply")
    return splat_file(folder / "text.ply")


def compressed_ply(folder):
    ranges = [f"{end}_{kind}{axis}" for end in ("min", "max") for kind in ("", "scale_") for axis in "xyz"]
    tables = {
        "chunk": np.ones(1, [(name, "f4") for name in ranges]),
        "vertex": np.ones(2, [(f"packed_{name}", "u4") for name in ("position", "rotation", "scale", "color")]),
        "sh": np.ones(2, [(f"f_rest_{number}", "u1") for number in range(9)]),
    }
    PlyData([PlyElement.describe(table, name) for name, table in tables.items()]).write(folder / "a.ply")
    return splat_file(folder / "a.ply")


def dot_splat(folder):
    (folder / "a.splat").write_bytes(2 * (np.ones(6, "<f4").tobytes() + bytes([9, 9, 9, 255, 255, 128, 128, 128])))
    return splat_file(folder / "a.splat")


def spz(folder):
    write_spz(needles(2, 1).splats, folder / "a.spz")
    return splat_file(folder / "a.spz")


def scene_file(folder, **record):
    cars = [{"asset": "a", "position": [12, -2], "heading": 10}, {"asset": "a", "track": [[0, 30, 3], [2, 27, 3]]}]
    path = write(folder / "scene.json", {"cars": cars, "sun": {"azimuth": 10, "elevation": 40}, **record})
    return [path], lambda: [frame() if callable(frame) else frame for frame in read_description(path).scene.frames]


def photo_scene(folder):
    np.ones((5, 4), "<f4").tofile(folder / "a.bin")
    np.save(folder / "a.npy", np.ones((36, 64), "f4"))
    frame = {"image": save_photo(folder / "a.png").name, "depth": "a.npy", "lidar": "a.bin"}
    frame["objects"] = [{"position": [9, 0, 0], "size": SIZE}]
    camera = {"intrinsics": [60, 60, 32, 18], "height": 1.65, "pitch": 2, "distortion": DISTORTION}
    return scene_file(folder, camera=camera, frames=[frame], lidar={"to_camera": POSE}, depth_scale=1)


def splat_scene(folder):
    ply(folder)
    frames = [{"camera": {"world_to_camera": POSE}}, {"camera": {"position": [0, 0, 2], "look_at": [9, 0, 0]}}]
    splats = {"file": "a.ply", "up": [0, 0, 1], "scale": 2}
    return scene_file(folder, camera={"intrinsics": LENS, "size": [64, 36]}, frames=frames, splats=splats)


def vehicle_json(folder):
    replace(needles(2, 0), cameras=(PHOTO_CAMERA,), confidence=0.5).save(folder)
    return [folder / "vehicle.json"], lambda: Vehicle.load(folder)


def cameras_json(folder):
    path = write(folder / "cameras.json", json.dumps([asdict(PHOTO_CAMERA)], default=np.ndarray.tolist))
    return [path], lambda: [entry.camera for entry in read_cameras(path)]


def library_index(folder):
    write_index(folder, [Entry("a", "a", length=4, width=2, height=1.5, color="#102030", confidence=0.5)])
    return [folder / "library.json"], lambda: read_index(folder)


def prepared_set(folder):
    def read():
        prepared._cars_in.cache_clear()
        cars = prepared.PreparedSet(folder)
        return [(car.posed, frame.focal_known, frame.load()) for car in cars for frame in car.frames]

    shard = prepared.ShardWriter("digest")
    shard.add("a", torch.tensor(SIZE), [prepared.MaskedPhoto(VIEW, focal_known=True, posed=True)])
    shard.write(prepared.shard_path(folder, 0))
    prepared.write_index(folder, [{"source": "digest", "cars": 1, "photos": 1}])
    return sorted(folder.iterdir()), read


SAMPLES = [
    *(kitti, manifest, nerfstudio, cfv, cfv_metadata, mad_cars, nurec, nuscenes, prepared_set),
    *(raw_3drealcar, processed_3drealcar, text_colmap),
    *(ply, text_ply, compressed_ply, dot_splat, spz),
    *(photo_scene, splat_scene, vehicle_json, cameras_json, library_index),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path, sample):
    (files, read), chance, refusals = sample(tmp_path), random.Random(0), []
    assert read()
    for _ in range(MUTATIONS):
        path = chance.choice(files)
        whole, damaged = path.read_bytes(), mutated(path, chance)
        rewrite(path, damaged)  # and left there, if it makes the test fail
        try:
            read()
        except InputError as error:
            refusals.append(str(error))
        rewrite(path, whole)
    assert refusals
    assert not [message for message in refusals if "\n" in message]
