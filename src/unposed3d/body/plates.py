"""Number plates: rectangles centred on the front and the rear."""

from __future__ import annotations

import torch
from torch import Tensor

from unposed3d.geometry.images import ramp


def plate_area(points: Tensor, end: float, height: Tensor | float, size: tuple[float, float]) -> Tensor:
    """Soft cover [...] of `points` [3, ...] by a plate centred on the front (`end` 1) or rear (-1)."""
    x, y, z = points
    overshoot = torch.maximum(y.abs() - size[0] / 2, (z - height).abs() - size[1] / 2)
    return (1 - ramp(overshoot, -0.004, 0.004)) * (end * x > 1)
