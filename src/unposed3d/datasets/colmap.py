"""COLMAP's layout: one folder per car, each with `images` and a sparse model, binary or text."""

from __future__ import annotations

import os
import shutil
import struct
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from unposed3d.datasets.calibration import checked_pose, checked_size, lens_distortion, matched_to_photo, pinhole
from unposed3d.datasets.cars import Car, Scan
from unposed3d.datasets.folders import FolderPerCar, frame_of, name_of
from unposed3d.datasets.parsing import ENCODING, numbers, relative_path
from unposed3d.geometry.lens import Distortion
from unposed3d.photos.gather import natural_order
from unposed3d.photos.observation import Observation
from unposed3d.runtime.errors import ModelError
from unposed3d.runtime.reading import read_json, reading

MODEL_FOLDERS = ("sparse/0", "sparse", "colmap/sparse/0", ".")
PINHOLE_TERMS = ("f", "fx", "fy", "cx", "cy")
PERSPECTIVE_MODELS = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")
NO_POINTS = {".bin": struct.pack("<Q", 0), ".txt": b""}


def _cameras_file(folder: Path) -> Path | None:
    files = (folder / place / f"cameras{suffix}" for place in MODEL_FOLDERS for suffix in NO_POINTS)
    return next((file for file in files if file.is_file() and file.with_stem("images").is_file()), None)


def _check_whole(path: Path, lens_terms: Callable[[int], int]) -> None:
    """COLMAP reads past the end of a binary file that is cut off, and may fill the memory with what it finds."""
    with path.open("rb") as file, suppress(struct.error):
        for _ in range(*struct.unpack("<Q", file.read(8))):
            if path.stem == "cameras":
                rest = 8 * lens_terms(*struct.unpack("<4xi16x", file.read(24)))
            else:
                file.seek(64, os.SEEK_CUR)  # its number, pose and camera
                while file.read(1).strip(b"\0"):  # its name
                    pass
                rest = 24 * struct.unpack("<Q", file.read(8))[0]
            file.seek(rest, os.SEEK_CUR)
        if file.tell() == path.stat().st_size:
            return
    raise ValueError(f"{path.name} is cut off or damaged")


def _read_model(cameras: Path) -> Any:
    """Without the points: we need none, and 3DRealCar's no longer match its images, which COLMAP refuses."""
    try:
        import pycolmap  # only after Pillow: if it loads zlib first, writing a PNG crashes
    except ImportError as error:
        raise ModelError("COLMAP models need the `colmap` extra: in a checkout, pip install '.[colmap]'") from error
    with tempfile.TemporaryDirectory() as scratch:
        for file in (cameras, cameras.with_stem("images")):
            if file.suffix == ".txt":
                Path(scratch, file.name).write_text(file.read_text(ENCODING), "utf-8")
            else:
                _check_whole(
                    file, lambda model: pycolmap.Camera(model=pycolmap.CameraModelId(model)).params_info.count(",") + 1
                )
                shutil.copy(file, scratch)  # Windows allows few users to make links
        Path(scratch, f"points3D{cameras.suffix}").write_bytes(NO_POINTS[cameras.suffix])
        return pycolmap.Reconstruction(scratch)


def _distortion(camera: Any) -> Distortion | None:
    model = camera.model.name
    if model not in PERSPECTIVE_MODELS and "FISHEYE" not in model:
        raise ValueError(f"its camera model, {model}, isn't supported; undistort the photos first")
    terms = zip(camera.params_info.split(", "), camera.params.tolist(), strict=True)
    bending = {"k1" if name == "k" else name: value for name, value in terms if name not in PINHOLE_TERMS}
    return lens_distortion("FISHEYE" in model, bending)


def _read_frame(folder: Path, image: Any) -> Observation:
    camera, name = image.camera, relative_path(Path(), image.name)
    distortion = _distortion(camera)  # first: asking for the focal length of a model that has none crashes COLMAP
    photo = folder / name if (folder / name).exists() else folder / "images" / name
    masks = (folder / "masks" / f"{name}.png", folder / "masks/sam" / name.with_suffix(".npy"))
    frame = Observation(
        photo,
        mask=next((mask for mask in masks if mask.exists()), frame_of(photo).mask),
        intrinsics=pinhole(
            camera.focal_length_x, camera.focal_length_y, camera.principal_point_x, camera.principal_point_y
        ),
        distortion=distortion,
        scan_pose=checked_pose(np.vstack([image.cam_from_world().matrix(), [0, 0, 0, 1]])),
    )
    return matched_to_photo(frame, (camera.width, camera.height))


def _read_scan(model: Path) -> Scan | None:
    path = model / "meta.json"
    if not path.exists():
        return None
    with reading(path):
        box = numbers(read_json(path)["bbox"], "bbox", 2, 3)
        if (box[0] >= box[1]).any():
            raise ValueError("bbox must be the least x, y and z, and then the greatest")
        checked_size((box[1] - box[0]).tolist())
    return Scan(box, model / "points3D.ply")


def read_car(folder: Path) -> Car:
    with reading(f"the COLMAP model in {folder}"):
        if (cameras := _cameras_file(folder)) is None:
            raise ValueError("it has no cameras and images files")
        model = _read_model(cameras)
        frames = [_read_frame(folder, image) for image in model.images.values() if image.has_pose]
    frames.sort(key=lambda frame: (frame.photo.parent, natural_order(frame.photo)))
    return Car(name_of(folder), tuple(frames), scan=_read_scan(cameras.parent))


LAYOUT = FolderPerCar(lambda folder: _cameras_file(folder) is not None, read_car)
