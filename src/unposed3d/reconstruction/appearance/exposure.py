"""Differences of exposure and white balance between photos of one car."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.reconstruction.appearance.evidence import Evidence

CELL = 8  # texels
MIN_QUALITY = 0.4  # glancing views show the sky, not the car
BRIGHTNESS_RANGE = (0.12, 0.97)  # darker cells are mostly reflection, brighter ones clipped
HALF_TRUST_CELLS = 30
TOLERANCE = 0.05  # log gains below this are usually reflections rather than exposure


def exposure_gains(views: Evidence) -> Tensor:
    """Factors [V, 3] that bring the views [V, ...] to their common exposure, judged where they overlap."""
    pooled = F.avg_pool2d(torch.cat([views.colors, views.quality], 2).flatten(0, 1), CELL)
    colors, quality = pooled.unflatten(0, (-1, 2)).transpose(1, 2).flatten(2).split([3, 1], 1)
    low, high = BRIGHTNESS_RANGE
    usable = (quality > MIN_QUALITY) & (colors > low) & (colors < high)
    logs = torch.where(usable, colors.log(), torch.nan)  # [V, 3, cells]

    ratios, overlaps = [], []
    for own in logs:
        difference = logs - own
        ratios.append(difference.nanmedian(-1).values.nan_to_num())
        overlaps.append(difference.isfinite().sum(-1))
    ratio, overlap = (torch.stack(rows).permute(2, 0, 1) for rows in (ratios, overlaps))  # [3, V, V]
    weight = overlap / (overlap + HALF_TRUST_CELLS)
    laplacian = torch.diag_embed(weight.sum(-1) + 0.05) - weight
    gains = torch.linalg.solve(laplacian, (weight * ratio).sum(-1)).T
    gains = gains - gains.quantile(0.5, dim=0)
    overall = gains.mean(1, keepdim=True)
    return (F.softshrink(overall, TOLERANCE) + F.softshrink(gains - overall, TOLERANCE / 3)).exp()
