"""Checking the cameras and sizes that data sets state. Bad values raise ValueError."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from PIL import ExifTags, Image
from torch import Tensor

from unposed3d.datasets.folders import frame_of
from unposed3d.datasets.parsing import numbers
from unposed3d.geometry.lens import Distortion
from unposed3d.photos.images import FORMATS
from unposed3d.photos.observation import Observation, rigid_pose

OPENGL_TO_OPENCV = torch.diag(torch.tensor([1.0, -1.0, -1.0, 1.0]))
SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
TURNED = (2, 3, 4, *SIDEWAYS)
ASPECT_TOLERANCE = 0.01
LONGEST_OBJECT = 100  # metres, which is more than a tram
LARGEST_VEHICLE = torch.tensor([30.0, 3.5, 4.5])  # metres


def checked_intrinsics(values: Any) -> Tensor:
    matrix = numbers(values, "the intrinsics", 3, 3)
    (fx, _, _), (zero, fy, _), last_row = matrix.tolist()
    if min(fx, fy) <= 0 or zero or last_row != [0, 0, 1]:
        raise ValueError("the intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], in pixels")
    return matrix


def pinhole(fx: float, fy: float, cx: float, cy: float) -> Tensor:
    return checked_intrinsics([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def checked_pose(values: Any) -> Tensor:
    return rigid_pose(numbers(values, "a pose", 4, 4))


def pose_from_opengl(camera_to_world: Any) -> Tensor:
    return (checked_pose(camera_to_world) @ OPENGL_TO_OPENCV).inverse()


def checked_size(values: Any) -> Tensor:
    size = numbers(values, "a size", 3)
    if (size <= 0).any() or size.max() > LONGEST_OBJECT:
        sides = " × ".join(f"{side:g}" for side in size.tolist())
        raise ValueError(f"a size must be a length, a width and a height in metres, not {sides}")
    return size


def checked_vehicle_size(values: Any) -> Tensor:
    """For sizes that users type, which may be in other units or another order."""
    if ((size := checked_size(values)) > LARGEST_VEHICLE).any():
        raise ValueError(f"a size must be the length, width and height in metres, in that order, not {values}")
    return size


def lens_distortion(fisheye: bool, terms: dict[str, float]) -> Distortion | None:
    """From coefficients under OpenCV's names. A fisheye bends rays even when all are zero."""
    names = ("k1", "k2", "k3", "k4") if fisheye else ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
    if extra := [name for name, value in terms.items() if value and name not in names]:
        raise ValueError(f"its lens has a term, {extra[0]}, that isn't supported; undistort the photos first")
    coefficients = tuple(terms.get(name, 0.0) for name in names)
    return Distortion("fisheye" if fisheye else "opencv", coefficients) if fisheye or any(coefficients) else None


def _header(photo: Path) -> tuple[tuple[int, int], bool] | None:
    """The upright size, and whether EXIF turns the stored pixels."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(photo, formats=FORMATS) as image:
            # The base class's method, because PNG's own decodes the pixels.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
            return (image.height, image.width) if orientation in SIDEWAYS else image.size, orientation in TURNED
    except Exception:  # whoever decodes the photo reports what is wrong with it
        return None


def upright_size(photo: Path) -> tuple[int, int] | None:
    """The width and height in a photo's header, if it has one."""
    return header[0] if (header := _header(photo)) else None


def matched_to_photo(frame: Observation, size: tuple[float, float] | None) -> Observation:
    """Of a frame calibrated at `size`: rescaled if the photo was, and without its lens if the photo was cropped.

    Other tools' cameras and masks are of the stored pixels, so they don't fit a photo that EXIF turns. A `pose` is
    our own, and of the upright photo.
    """
    if (header := _header(frame.photo)) is None or frame.intrinsics is None:
        return frame
    upright, turned = header
    if turned and frame.pose is None:
        return frame_of(frame.photo)
    across, down = (found / stated for found, stated in zip(upright, size or upright, strict=True))
    if abs(across / down - 1) > ASPECT_TOLERANCE:
        return replace(frame, intrinsics=None, distortion=None)
    return replace(frame, intrinsics=frame.intrinsics * torch.tensor([[across], [down], [1]]))
