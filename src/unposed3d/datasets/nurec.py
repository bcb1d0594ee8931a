"""NVIDIA's NuRec AV Object Benchmark: a folder per object, with `input_views` and `reserved_views`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

import torch

from unposed3d.datasets.calibration import checked_size, pinhole, upright_size
from unposed3d.datasets.cars import Car
from unposed3d.datasets.folders import PROBED_FOLDERS, name_of, subfolders
from unposed3d.datasets.parsing import numbers, relative_path
from unposed3d.geometry import look_at
from unposed3d.photos.observation import Observation
from unposed3d.runtime.reading import read_json, reading

INPUTS, RESERVED, CAMERAS = "input_views", "reserved_views", "camera.json"
VIEW_KEYS = ("frame_filenames", "mask_filenames", "normalized_cam_positions", "cam_dists", "cam_fovs")
TO_VEHICLE_AXES = torch.tensor([-1.0, -1.0, 1.0])  # its x points backwards
USUAL_SIZE = (512, 512)
NOT_CARS = "VRU_"  # how the classes of pedestrians and riders start


def _is_marked(folder: Path) -> bool:
    return (folder / INPUTS / CAMERAS).is_file()


def recognises(source: Path) -> bool:
    folders = subfolders(source)[:PROBED_FOLDERS]
    return any(map(_is_marked, [source, *folders])) or any(
        _is_marked(sample) for kind in folders for sample in subfolders(kind)[:1]
    )


def _read_views(folder: Path, name: str) -> Car:
    """Each view is from a level camera that faces the centre of the car's box."""
    record, frames = read_json(folder / CAMERAS), []
    with reading(folder / CAMERAS):
        size = checked_size(record["object_lwh"])
        centre = torch.tensor([0, 0, size[2] / 2])
        for photo, mask, direction, distance, field in zip(*(record[key] for key in VIEW_KEYS), strict=True):
            position = centre + numbers(direction, "a camera's direction", 3) * TO_VEHICLE_AXES * float(distance)
            path = relative_path(folder, photo)
            width, height = upright_size(path) or USUAL_SIZE
            focal = height / (2 * math.tan(math.radians(field) / 2))
            intrinsics, pose = pinhole(focal, focal, width / 2, height / 2), look_at(position, centre)
            frames.append(Observation(path, mask=relative_path(folder, mask), intrinsics=intrinsics, pose=pose))
    return Car(name, tuple(frames), size)


def read(source: Path) -> Iterator[Car]:
    """With the input views only. The objects may be sorted into a folder for each class."""
    for folder in [source] if _is_marked(source) else subfolders(source):
        if _is_marked(folder):
            yield _read_views(folder / INPUTS, name_of(folder))
        elif not folder.name.startswith(NOT_CARS):
            for sample in filter(_is_marked, subfolders(folder)):
                yield _read_views(sample / INPUTS, f"{folder.name}/{sample.name}")


def reserved_frames(car: Car) -> tuple[Observation, ...]:
    """The views that the benchmark keeps for scoring a car that `read` gave."""
    folder = car.frames[0].photo.parent.with_name(RESERVED)
    return _read_views(folder, car.name).frames if (folder / CAMERAS).exists() else ()
