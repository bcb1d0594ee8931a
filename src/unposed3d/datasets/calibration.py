"""Checking the cameras and sizes that data sets state. Bad values raise ValueError."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from PIL import ExifTags, Image
from torch import Tensor

from unposed3d.datasets.cars import Frame
from unposed3d.datasets.parsing import numbers
from unposed3d.geometry.lens import Distortion
from unposed3d.photos.images import FORMATS

OPENGL_TO_OPENCV = torch.diag(torch.tensor([1.0, -1.0, -1.0, 1.0]))
SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
TURNED = (2, 3, 4, *SIDEWAYS)
ASPECT_TOLERANCE = 0.01


def checked_intrinsics(values: Any) -> Tensor:
    matrix = numbers(values, "the intrinsics", 3, 3)
    (fx, _, _), (zero, fy, _), last_row = matrix.tolist()
    if min(fx, fy) <= 0 or zero or last_row != [0, 0, 1]:
        raise ValueError("the intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], in pixels")
    return matrix


def pinhole(fx: float, fy: float, cx: float, cy: float) -> Tensor:
    return checked_intrinsics([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def checked_pose(values: Any) -> Tensor:
    pose = numbers(values, "a pose", 4, 4)
    turn = pose[:3, :3]
    if (turn @ turn.T - torch.eye(3)).abs().max() > 0.01 or turn.det() < 0 or pose[3].tolist() != [0, 0, 0, 1]:
        raise ValueError("a pose must be a rotation and a translation, row by row")
    return pose


def pose_from_opengl(camera_to_world: Any) -> Tensor:
    return (checked_pose(camera_to_world) @ OPENGL_TO_OPENCV).inverse()


def checked_size(values: Any) -> Tensor:
    size = numbers(values, "a size", 3)
    if (size <= 0).any():
        raise ValueError("a size must be a length, a width and a height in metres")
    return size


def lens_distortion(fisheye: bool, terms: dict[str, float]) -> Distortion | None:
    """From coefficients under OpenCV's names. A fisheye bends rays even when all are zero."""
    names = ("k1", "k2", "k3", "k4") if fisheye else ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
    if extra := [name for name, value in terms.items() if value and name not in names]:
        raise ValueError(f"its lens has a term, {extra[0]}, that isn't supported; undistort the photos first")
    coefficients = tuple(terms.get(name, 0.0) for name in names)
    return Distortion("fisheye" if fisheye else "opencv", coefficients) if fisheye or any(coefficients) else None


def _header(photo: Path) -> tuple[tuple[int, int], Any] | None:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(photo, formats=FORMATS) as image:
            # The base class's method, because PNG's own decodes the pixels.
            return image.size, Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except Exception:  # whoever decodes the photo reports what is wrong with it
        return None


def upright_size(photo: Path) -> tuple[int, int] | None:
    """The width and height in a photo's header, if it has one."""
    if (header := _header(photo)) is None:
        return None
    (width, height), orientation = header
    return (height, width) if orientation in SIDEWAYS else (width, height)


def matched_to_photo(frame: Frame, size: tuple[float, float] | None) -> Frame:
    """Of a frame calibrated on stored pixels of `size`: rescaled if the photo was, and bare if cropped or turned."""
    if (header := _header(frame.photo)) is None or frame.intrinsics is None:
        return frame
    stored, orientation = header
    across, down = (found / stated for found, stated in zip(stored, size or stored, strict=True))
    if orientation in TURNED or abs(across / down - 1) > ASPECT_TOLERANCE:
        return Frame(frame.photo, mask=frame.mask)
    return replace(frame, intrinsics=frame.intrinsics * torch.tensor([[across], [down], [1]]))
