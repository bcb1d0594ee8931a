"""The atlas: one image per side of the car, in which a texel is the same spot on every car.

    +------------------------------+-------------+
    | shell: nose on the left,     | front wheel |
    | roof at the top,             | rear wheel  |
    | floor at the bottom          | wing mirror |
    +------------------------------+-------------+

The right side's atlas is laid out like the left's, so a texel and its mirror image share an index.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import grid
from unposed3d.body.shape import SHELL_ROWS, SHOULDER, Shape
from unposed3d.body.template import FLOOR_ROWS
from unposed3d.geometry.images import pixel_centres, ramp

ATLAS_HEIGHT, ATLAS_WIDTH = 144, 512
WHEEL_TEXELS = 64
SHELL_WIDTH = ATLAS_WIDTH - WHEEL_TEXELS
ARCH_GAP = 0.02  # metres between a tyre and the opening cut for it
STALK_DEPTH, STALK_GIRTH = 0.05, 0.4  # metres into the door, and a share of the mirror's own

# Indices of the charts in [..., ATLAS_HEIGHT, ATLAS_WIDTH].
SHELL = (..., slice(None), slice(SHELL_WIDTH))
FLOOR = (..., slice(ATLAS_HEIGHT - (FLOOR_ROWS - 1) * ATLAS_HEIGHT // SHELL_ROWS, None), slice(SHELL_WIDTH))
WHEELS = (..., slice(2 * WHEEL_TEXELS), slice(SHELL_WIDTH, None))
WING_MIRROR = (..., slice(2 * WHEEL_TEXELS, None), slice(SHELL_WIDTH, None))


def wheel_chart(texels: int = WHEEL_TEXELS) -> Tensor:
    """Offsets from the hub [texels, texels, 3] on a wheel of radius 1, whose edge curves inwards."""
    x, z = (1 - 2 * pixel_centres(texels, texels) / texels).unbind(-1)
    edge = ramp(torch.hypot(x, z), 1 - SHOULDER, 1)
    return torch.stack([x, -SHOULDER * edge.square(), z], -1)


def wheel_reach(texels: int = WHEEL_TEXELS) -> Tensor:
    """Each texel's distance from the axle [texels, texels], in wheel radii."""
    return torch.hypot(*(1 - 2 * pixel_centres(texels, texels) / texels).unbind(-1))


def in_wheel_arch(shape: Shape, points: Tensor) -> Tensor:
    """Which of the left side's `points` [..., 3] lie where the shell is cut away for a wheel."""
    offset = points.unsqueeze(-2) - shape.hubs
    _, _, radius, width = shape.wheels.T
    near_axle = torch.hypot(offset[..., 0], offset[..., 2]) < radius + ARCH_GAP
    return (near_axle & (offset[..., 1] > -width - ARCH_GAP)).any(-1)


def onto_stalk(shape: Shape, points: Tensor) -> Tensor:
    """`points` [..., 3] of the left wing mirror, moved onto a slim arm that joins its middle to the door."""
    centre, half_extents = shape.mirror
    shell = grid.resample(shape.shell, ATLAS_HEIGHT // 2, SHELL_WIDTH // 2)
    root = centre - half_extents * torch.tensor([0, 1, 0.5])
    anchor = (shell - STALK_DEPTH * grid.normals(shell)).flatten(0, 1)[(shell - root).norm(dim=-1).argmin()]
    along = (centre - anchor) / 2
    forwards = F.normalize(torch.linalg.cross(along, torch.tensor([0, 0, 1.0])), dim=0)
    upwards = F.normalize(torch.linalg.cross(forwards, along), dim=0)
    axes = torch.stack([STALK_GIRTH * half_extents[0] * forwards, along, STALK_GIRTH * half_extents[2] * upwards])
    return anchor + along + (points - centre) / half_extents @ axes


@dataclass(frozen=True)
class Surface:
    """Where the texels of the left side's atlas lie on one car."""

    shape: Shape
    points: Tensor  # [H, W, 3]
    across: Tensor  # [H, W, 3], the step to the next column
    down: Tensor  # [H, W, 3], the step to the next row
    exists: Tensor  # [H, W], false in the wheel arches and beside the round wheels

    @cached_property
    def normals(self) -> Tensor:
        return grid.outward(self.across, self.down)

    @cached_property
    def texels(self) -> Tensor:
        """The flat indices of the texels that exist."""
        return self.exists.flatten().nonzero()[:, 0]

    @staticmethod
    def of(shape: Shape) -> Surface:
        shell = grid.resample(shape.shell, ATLAS_HEIGHT, SHELL_WIDTH)
        disc = wheel_chart()
        pieces = [hub + hub[2] * disc for hub in shape.hubs]
        pieces.append(shape.mirror_grid(ATLAS_HEIGHT - 2 * WHEEL_TEXELS, WHEEL_TEXELS))
        across, down = grid.tangents(shell)
        piece_across, piece_down = zip(*(torch.gradient(piece, dim=(1, 0)) for piece in pieces), strict=True)

        exists = torch.ones(ATLAS_HEIGHT, ATLAS_WIDTH, dtype=torch.bool)
        exists[SHELL] = ~in_wheel_arch(shape, shell)
        exists[WHEELS] = (wheel_reach() < 0.985).repeat(2, 1)
        return Surface(
            shape,
            points=torch.cat([shell, torch.cat(pieces)], 1),
            across=torch.cat([across, torch.cat(piece_across)], 1),
            down=torch.cat([down, torch.cat(piece_down)], 1),
            exists=exists,
        )
