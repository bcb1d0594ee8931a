"""Sliding one car's shell atlas over another's until lamps meet lamps and windows meet windows."""

from __future__ import annotations

import torch
from torch import Tensor

from unposed3d.body import grid
from unposed3d.body.parts import Part
from unposed3d.body.shape import Shape
from unposed3d.geometry.images import blur, pixel_centres, resize, sample

GUIDE_SIZE = (112, 36)  # columns and rows
GUIDING_PARTS = [Part.GLASS, Part.LAMP, Part.TRIM, Part.PLATE]
PLACE_WEIGHTS = torch.tensor([9.0, 6.0, 7.0])  # per length, width and height of the car
LEVELS = ((2.0, 4.0), (1.0, 2.5), (0.5, 1.5))  # how much the guides, and the flow, are smoothed
STEPS = 4
DAMPING = 0.004


def guide(shape: Shape, parts: Tensor) -> Tensor:
    """What a flow lines up [C, rows, columns]: where texels lie in the car's box, and the shell's `parts`."""
    places = grid.resample(shape.shell, *reversed(GUIDE_SIZE)) / shape.size * PLACE_WEIGHTS
    return torch.cat([places.movedim(-1, 0), resize(parts[GUIDING_PARTS], *GUIDE_SIZE)])


def warp(layers: Tensor, flow: Tensor) -> Tensor:
    """`layers` [C, H, W] over the shell, read at each texel's place plus `flow` [2, rows, columns]."""
    height, width = layers.shape[1:]
    steps = resize(flow, width, height).movedim(0, -1) * width / GUIDE_SIZE[0]
    return sample(layers, pixel_centres(width, height) + steps)


def find_flow(moving: Tensor, fixed: Tensor, trust: Tensor | float = 1.0, rough: bool = False) -> tuple[Tensor, float]:
    """The flow that warps one guide onto another, by Lucas-Kanade, and the mismatch that remains.

    `trust` [rows, columns] says where the fixed guide's parts are known.
    """
    weight = torch.ones_like(fixed)
    weight[3:] = trust
    flow = torch.zeros(2, *fixed.shape[1:])
    for detail, window in LEVELS[:1] if rough else LEVELS:
        source, goal = blur(moving, detail), blur(fixed, detail)
        for _ in range(STEPS):
            warped = warp(source, flow)
            dx, dy = torch.gradient(warped, dim=(2, 1))
            error = goal - warped
            products = torch.stack([dx * dx, dx * dy, dy * dy, dx * error, dy * error]) * weight
            xx, xy, yy, ex, ey = blur(products.sum(1), window)
            xx, yy = xx + DAMPING, yy + DAMPING
            step = torch.stack([yy * ex - xy * ey, xx * ey - xy * ex]) / (xx * yy - xy * xy)
            flow = blur(flow + step.clamp(-2, 2), window / 2)
    return flow, float((weight * (warp(moving, flow) - fixed).square()).mean())
