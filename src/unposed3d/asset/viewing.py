"""Standard views of a vehicle."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from PIL import Image
from torch import Tensor

from unposed3d.asset.vehicle import Vehicle
from unposed3d.geometry import Cameras, intrinsic_matrix, orbit
from unposed3d.render import render

DISTANCE = 2.2  # in car lengths
# Azimuth and elevation in degrees: side, front, rear, from 30° above at each end, and straight down.
ALL_ROUND = ((90, 3), (0, 6), (180, 6), (-40, 30), (140, 30), (90, 89.9))


def cameras_around(vehicle: Vehicle, angles: Sequence[tuple[float, float]], width: int, height: int) -> Cameras:
    """Cameras at (azimuth, elevation) `angles` in degrees, with one lens that keeps the car in every frame."""
    azimuth, elevation = torch.tensor(angles, dtype=torch.float32).deg2rad().T
    middle = torch.tensor([0, 0, 0.45 * vehicle.height])
    pose = orbit(azimuth, elevation, DISTANCE * vehicle.length, middle)
    reach = Cameras(pose, torch.eye(3), 1, 1).project(vehicle.splats.means[:: math.ceil(len(vehicle.splats) / 2000)])[0]
    half = torch.tensor([width, height]) / 2
    focal = 0.95 * (half / reach.abs().amax((0, 1))).min()
    return Cameras(pose, intrinsic_matrix(focal.expand(len(pose), 2), half), width, height)


def all_round(vehicle: Vehicle, width: int, height: int) -> Tensor:
    """The car on white [6, 3, height, width], from the ALL_ROUND angles."""
    cameras = cameras_around(vehicle, ALL_ROUND, width, height)
    return torch.stack([render(vehicle.splats, cameras[view], background=1.0).color for view in range(len(cameras))])


def to_image(pixels: Tensor) -> Image.Image:
    """An RGB or RGBA image from values [C, H, W] between 0 and 1."""
    return Image.fromarray((pixels.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).contiguous().numpy())
