"""Number plates: rectangles centred on the front and the rear."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from unposed3d.body.surface import Surface
from unposed3d.geometry.images import ramp

PLATE_AREAS = (0.02, 0.12)  # square metres; anything else is not one centred plate
WIDEST_PLATE = 0.6


def plate_area(points: Tensor, end: float, height: Tensor | float, size: tuple[float, float]) -> Tensor:
    """Soft cover [...] of `points` [3, ...] by a plate centred on the front (`end` 1) or rear (-1)."""
    x, y, z = points
    overshoot = torch.maximum(y.abs() - size[0] / 2, (z - height).abs() - size[1] / 2)
    return (1 - ramp(overshoot, -0.004, 0.004)) * (end * x > 1)


def square_off_plates(surface: Surface, texture: Tensor, likelihood: Tensor) -> Tensor:
    """Paint a crisp, plain rectangle over each blob of plate `likelihood` [H, W] in `texture` [2, 3, H, W]."""
    points = surface.points.movedim(-1, 0)
    x, y, z = points
    frontal_area = torch.linalg.cross(surface.across, surface.down)[..., 0].abs()
    for end in (1, -1):
        weight = 2 * frontal_area * (likelihood > 0.5) * (end * x > 1)
        if not PLATE_AREAS[0] < weight.sum() < PLATE_AREAS[1]:
            continue
        weight = weight / weight.sum()
        height = (weight * z).sum()
        width, depth = (math.sqrt(12 * (weight * offset**2).sum()) for offset in (y, z - height))
        if width < WIDEST_PLATE:
            cover = plate_area(points, end, height, (width, depth)) * (likelihood > 0.02)
            texture = texture.lerp((texture.mean(0) * weight).sum((1, 2), keepdim=True), cover)
    return texture
