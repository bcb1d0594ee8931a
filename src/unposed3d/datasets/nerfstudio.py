"""nerfstudio's layout: one folder per car, each with a `transforms.json`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from unposed3d.datasets.calibration import (
    checked_vehicle_size,
    lens_distortion,
    matched_to_photo,
    pinhole,
    pose_from_opengl,
)
from unposed3d.datasets.cars import Car
from unposed3d.datasets.folders import FolderPerCar, frame_of, name_of
from unposed3d.datasets.parsing import relative_path
from unposed3d.photos.observation import Observation
from unposed3d.runtime.reading import read_json, reading

MARKER = "transforms.json"
PERSPECTIVE_MODELS = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")
FISHEYE_MODEL = "OPENCV_FISHEYE"
TERMS = ("k1", "k2", "k3", "k4", "p1", "p2")  # also the order of `distortion_params`


def _read_frame(folder: Path, entry: dict[str, Any], in_vehicle_frame: bool) -> Observation:
    model = entry.get("camera_model", FISHEYE_MODEL if entry.get("is_fisheye") else "OPENCV")
    if model not in (*PERSPECTIVE_MODELS, FISHEYE_MODEL):
        raise ValueError(f"its camera model, {model}, isn't supported")
    values = entry.get("distortion_params") or [entry.get(name) or 0 for name in TERMS]
    terms = dict(zip(TERMS, map(float, values), strict=True))
    if model != FISHEYE_MODEL and terms["k4"]:  # nerfstudio's is not OpenCV's
        raise ValueError("its lens has a term, k4, that isn't supported; undistort the photos first")
    photo, pose = relative_path(folder, entry["file_path"]), pose_from_opengl(entry["transform_matrix"])
    frame = Observation(
        photo,
        mask=relative_path(folder, entry["mask_path"]) if entry.get("mask_path") else frame_of(photo).mask,
        intrinsics=pinhole(*(float(entry[key]) for key in ("fl_x", "fl_y", "cx", "cy"))),
        distortion=lens_distortion(model == FISHEYE_MODEL, terms),
    )
    frame = replace(frame, pose=pose) if in_vehicle_frame else replace(frame, scan_pose=pose)
    return matched_to_photo(frame, (float(entry["w"]), float(entry["h"])))


def read_car(folder: Path) -> Car:
    """A `vehicle` entry says that the matrices are in the vehicle frame. Without one, their frame is arbitrary."""
    meta = read_json(folder / MARKER)
    with reading(folder / MARKER):
        vehicle, sides = meta.get("vehicle"), ("length", "width", "height")
        sized = vehicle and any(side in vehicle for side in sides)
        size = checked_vehicle_size([float(vehicle[side]) for side in sides]) if sized else None
        frames = tuple(_read_frame(folder, meta | entry, vehicle is not None) for entry in meta["frames"])
    if len(frames) > 1 and len({frame.mask for frame in frames}) == 1 and vehicle is None:
        # One mask for all frames hides a fisheye's corners or the tripod, and is not the car's.
        frames = tuple(replace(frame, mask=frame_of(frame.photo).mask) for frame in frames)
    return Car(name_of(folder), frames, size)


LAYOUT = FolderPerCar(lambda folder: (folder / MARKER).is_file(), read_car)
