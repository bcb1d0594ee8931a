"""Cull splats, bin them into square tiles and sort each tile by depth, for all views at once, in PyTorch.

An *entry* is one splat in one tile of one view. Its *slot* is its place before sorting, where each splat's entries
are neighbours.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.render.conventions import DEPTH, MIN_ALPHA, NEAR_PLANE

TILE = 8  # pixels on a side; a car's splats are only a few across


@dataclass(frozen=True)
class TileOrder:
    """Which splats each tile of each view draws, front to back."""

    width: int
    height: int
    records: Tensor  # [V, N, 7], footprints with each splat's numbers side by side
    starts: Tensor  # [V * tiles + 1], each tile's place in `entries`
    entries: Tensor  # [E], indices of splats among all V * N
    slots: Tensor  # [E], each entry's slot
    first_slots: Tensor  # [V * N + 1], where each splat's slots start


def _tile_range(centre: Tensor, reach: Tensor, pixels: int) -> tuple[Tensor, Tensor]:
    """The first tile along one axis with a pixel centre within `reach`, and how many have one. None for NaN."""
    first, last = (centre - reach - 0.5).ceil(), (centre + reach - 0.5).floor()
    inside = (first <= last) & (first < pixels) & (last >= 0)
    first, last = (end.where(inside, 0).clamp(0, pixels - 1).long() // TILE for end in (first, last))
    return first, (last - first + 1) * inside


def sort_splats(footprints: Tensor, width: int, height: int) -> TileOrder:
    """From float32 footprints [V, 7, N]."""
    (views, _, count), device = footprints.shape, footprints.device
    records = footprints.mT.contiguous()
    x, y, xx, xy, yy, opacity, depth = records.flatten(0, 1).unbind(1)
    # The squared Mahalanobis distance at which alpha falls to MIN_ALPHA.
    level, determinant = 2 * (opacity / MIN_ALPHA).log(), xx * yy - xy * xy
    scale = (level / determinant).where((depth > NEAR_PLANE) & (level > 0) & (determinant > 0), torch.nan)
    (left, across), (top, down) = (
        _tile_range(x, (scale * yy).sqrt(), width),
        _tile_range(y, (scale * xx).sqrt(), height),
    )

    columns, rows, sizes = math.ceil(width / TILE), math.ceil(height / TILE), across * down
    first_slots = F.pad(sizes.cumsum(0), (1, 0))
    splats = torch.repeat_interleave(sizes)
    within, across = torch.arange(len(splats), device=device) - first_slots[splats], across[splats]
    tiles = (splats // max(count, 1) * rows + top[splats] + within // across) * columns + left[splats] + within % across
    depth_bits = records.view(torch.int32).flatten(0, 1)[:, DEPTH]  # positive floats sort as integers
    keys, slots = (tiles << 32 | depth_bits[splats].long()).sort(stable=True)
    starts = torch.searchsorted(keys, torch.arange(views * rows * columns + 1, device=device) << 32)
    return TileOrder(width, height, records, starts, splats[slots], slots, first_slots)
