"""Grids of points [..., rows, columns, 3] that cover the left half of a closed, symmetric surface.

All four edges of such a grid run along the plane y = 0, so beyond any edge lies its mirror image.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

MIRROR = torch.tensor([1.0, -1.0, 1.0])


def both_sides(left: Tensor) -> Tensor:
    """Points or directions [...] of the left side, stacked with those of the right: [2, ...]."""
    return torch.stack([left, left * MIRROR])


def mirror_pad(grid: Tensor, width: int) -> Tensor:
    """Extend the grid into the right half of the surface by `width` cells on every edge."""
    for axis in (-3, -2):
        beyond = (grid * MIRROR).flip(axis)
        grid = torch.cat([beyond.narrow(axis, -width, width), grid, beyond.narrow(axis, 0, width)], axis)
    return grid


def spline_weights(cells: int, samples: int) -> Tensor:
    """[samples, cells + 4]: a cubic B-spline over `cells` control points padded by two."""
    position = (torch.arange(samples) + 0.5) * cells / samples + 1.5
    distance = (position[:, None] - torch.arange(cells + 4)).abs()
    return ((2 - distance).clamp_min(0) ** 3 - 4 * (1 - distance).clamp_min(0) ** 3) / 6


def resample(grid: Tensor, rows: int, columns: int) -> Tensor:
    """The smooth surface that the grid controls, on a grid of another size."""
    down, across = spline_weights(grid.shape[-3], rows), spline_weights(grid.shape[-2], columns)
    return (down @ mirror_pad(grid, 2).movedim(-1, -3) @ across.T).movedim(-3, -1)


def tangents(grid: Tensor) -> tuple[Tensor, Tensor]:
    """The step to the next column and to the next row, at every point."""
    padded = mirror_pad(grid, 1)
    return (
        (padded[..., 1:-1, 2:, :] - padded[..., 1:-1, :-2, :]) / 2,
        (padded[..., 2:, 1:-1, :] - padded[..., :-2, 1:-1, :]) / 2,
    )


def outward(across: Tensor, down: Tensor) -> Tensor:
    """Unit normals of a grid that is seen from outside with columns rightwards and rows downwards."""
    return F.normalize(torch.linalg.cross(down, across), dim=-1)


def normals(grid: Tensor) -> Tensor:
    return outward(*tangents(grid))
