"""Averaging a value of each splat over its neighbours."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

REACH = 0.1  # metres
PALETTE, LIKENESS = 8, 0.05  # colours that splats are sorted into, and σ of the match to one


def averaged(values: Tensor, points: Tensor) -> Tensor:
    """`values` [C, N] over the `points` [N, 3] within about REACH."""
    places = (points - points.amin(0)) / REACH + 1
    shape = (places.amax(0) + 2).long()
    cells = (places.long() * torch.stack([shape[1] * shape[2], shape[2], torch.tensor(1)])).sum(-1)
    sums = torch.zeros(len(values) + 1, int(shape.prod())).index_add_(1, cells, F.pad(values, (0, 0, 0, 1), value=1))
    grid = (2 * places / shape - 1).flip(-1).view(1, 1, 1, -1, 3)
    mixed = F.grid_sample(sums.view(1, -1, *shape.tolist()), grid, align_corners=False).flatten(2)[0]
    return mixed[:-1] / mixed[-1]


def averaged_by_color(values: Tensor, points: Tensor, colors: Tensor, times: int) -> Tensor:
    """`values` [N] over the nearby points of like `colors` [N, 3], so that their edges move to the texture's."""
    palette = torch.stack([run.mean(0) for run in colors[colors.sum(1).argsort()].chunk(PALETTE)])
    shares = (-torch.cdist(palette, colors).square() / (2 * LIKENESS**2)).softmax(0).clamp_min(1e-6)
    total = (shares * averaged(shares, points)).sum(0)
    for _ in range(times):
        values = (shares * averaged(shares * values, points)).sum(0) / total
    return values
