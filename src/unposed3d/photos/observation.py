"""One photo of a car, with whatever is known of it: the record that goes from a reader into `reconstruct`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic

import torch
from torch import Tensor
from typing_extensions import TypeVar

from unposed3d.geometry import rigid_matrix
from unposed3d.geometry.lens import Distortion
from unposed3d.photos.images import ImageSource

Source = TypeVar("Source", bound=ImageSource, default=Path, covariant=True)  # readers give files
Corners = tuple[float, float, float, float]  # x0, y0, x1, y1


@dataclass(frozen=True)
class Observation(Generic[Source]):
    """One photo of a car. Pixels are those of the upright photo."""

    photo: Source
    box: Corners | None = None
    mask: Source | None = None
    intrinsics: Tensor | None = None  # [3, 3]
    distortion: Distortion | None = None
    pose: Tensor | None = None  # [4, 4], from the car's vehicle frame to the camera's axes
    visible: float = 1.0  # the share of the car that is neither hidden nor cut off, where labels tell
    scan_pose: Tensor | None = None  # like `pose`, but from a frame that isn't known to be the vehicle's
    obstacles: tuple[Corners, ...] = field(default=(), repr=False)  # boxes of labelled things nearer than the car


def rigid_pose(pose: Tensor) -> Tensor:
    """A [4, 4] matrix with an exact last row. Raises ValueError if it isn't a pose."""
    turn = pose[:3, :3]
    rigid = rigid_matrix(turn, pose[:3, 3])  # ARKit's last rows, for one, end in 0.9999999
    if (turn @ turn.T - torch.eye(3)).abs().max() > 0.01 or turn.det() < 0 or (pose - rigid).abs().max() > 1e-4:
        raise ValueError("a pose must be a rotation and a translation, row by row")
    return rigid
