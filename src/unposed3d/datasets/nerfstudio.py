"""Posed cars in nerfstudio's layout: one folder per car, each with a `transforms.json`."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unposed3d.geometry import Cameras, intrinsic_matrix
from unposed3d.geometry.views import View, close_up
from unposed3d.photos import load_photo
from unposed3d.runtime.errors import InputError

OPENGL_TO_OPENCV = torch.diag(torch.tensor([1.0, -1.0, -1.0, 1.0]))
DISTORTION_KEYS = ("k1", "k2", "k3", "k4", "p1", "p2")


@dataclass(frozen=True)
class PosedFrame:
    photo: Path
    mask: Path
    camera: Cameras

    def read_mask(self) -> Tensor:
        return load_photo(self.mask).pixels[0] > 127

    def load(self, car_height: int = 256) -> View:
        """The car's part of the photo, with the car at most `car_height` pixels tall."""
        pixels, mask = load_photo(self.photo).pixels, self.read_mask()
        expected = (self.camera.height, self.camera.width)
        if pixels.shape[1:] != expected or mask.shape != expected:
            raise InputError(f"{self.photo} and its mask must be {expected[1]}×{expected[0]}, as its camera is")
        if not mask.any():
            raise InputError(f"{self.mask} is empty")
        return close_up(pixels, mask, self.camera, car_height)


@dataclass(frozen=True)
class PosedCar:
    name: str
    size: Tensor  # length, width, height
    frames: tuple[PosedFrame, ...]


def _read_frame(folder: Path, frame: dict[str, Any]) -> PosedFrame:
    if any(frame.get(key) for key in DISTORTION_KEYS):
        raise InputError(f"{folder / frame['file_path']} has lens distortion: undistort the photos first")
    focal, centre = (torch.tensor([float(frame[x]), float(frame[y])]) for x, y in (("fl_x", "fl_y"), ("cx", "cy")))
    pose = (torch.tensor(frame["transform_matrix"], dtype=torch.float32) @ OPENGL_TO_OPENCV).inverse()
    camera = Cameras(pose, intrinsic_matrix(focal, centre), int(frame["w"]), int(frame["h"]))
    return PosedFrame(folder / frame["file_path"], folder / frame["mask_path"], camera)


def read_car(folder: Path) -> PosedCar:
    path = folder / "transforms.json"
    try:
        meta = json.loads(path.read_bytes())
        size = torch.tensor([float(meta["vehicle"][side]) for side in ("length", "width", "height")])
        return PosedCar(folder.name, size, tuple(_read_frame(folder, meta | frame) for frame in meta["frames"]))
    except KeyError as error:
        raise InputError(f"{path} has no {error}") from error
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} can't be read: {error}") from error


def read_posed_cars(root: Path) -> list[PosedCar]:
    """Every car under `root`, in sorted order. `root` may also be one car's folder."""
    paths = sorted([*root.glob("transforms.json"), *root.glob("*/transforms.json")])
    if not paths:
        raise InputError(f"{root} has no posed cars: each needs a folder with a transforms.json")
    return [read_car(path.parent) for path in paths]
