"""What every reader gives: cars, each with its photos and whatever else the data set knows."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from unposed3d.geometry.lens import Distortion


@dataclass(frozen=True)
class Frame:
    """One photo of a car. Pixels are those of the upright photo."""

    photo: Path
    box: tuple[float, float, float, float] | None = None  # x0, y0, x1, y1
    mask: Path | None = None
    intrinsics: Tensor | None = None  # [3, 3]
    distortion: Distortion | None = None
    pose: Tensor | None = None  # [4, 4], from the car's vehicle frame to the camera's axes
    visible: float = 1.0  # the share of the car that is neither hidden nor cut off, where labels tell


@dataclass(frozen=True)
class Car:
    name: str  # unique in its data set, and any text: not safe as a file name
    frames: tuple[Frame, ...]  # a video is one frame, whose photo is the clip
    size: Tensor | None = None  # length, width, height
