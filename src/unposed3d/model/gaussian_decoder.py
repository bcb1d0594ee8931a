"""Turns each texture token into a group of Gaussians."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.geometry import Splats
from unposed3d.model.config import ModelConfig
from unposed3d.model.layers import head

OFFSET_STEP = 0.02  # of the unit box
SCALE_RANGE = 0.07  # metres; the largest standard deviation


class GaussianDecoder(nn.Module):
    def __init__(self, config: ModelConfig, group: int) -> None:
        super().__init__()
        self.widths = [3, 3, 4, 1, 3 * (config.sh_degree + 1) ** 2]
        self.mlp = head(config.width, group * sum(self.widths))

    def forward(self, tokens: Tensor, centres: Tensor) -> Splats:
        """Gaussians near `centres` [B, T, group, 3]. Their means are in the unit box."""
        raw = self.mlp(tokens).float().reshape(len(tokens), -1, sum(self.widths))
        offset, scale, rotation, opacity, sh = raw.split(self.widths, -1)
        return Splats(
            means=centres.flatten(1, 2) + OFFSET_STEP * offset,
            wxyz=F.normalize(rotation + raw.new_tensor([1.0, 0, 0, 0]), dim=-1),
            scales=SCALE_RANGE * scale.sigmoid(),
            opacities=(opacity[..., 0] + 2).sigmoid(),
            sh=sh.unflatten(-1, (-1, 3)) - 0.3 * (torch.arange(sh.shape[-1] // 3, device=sh.device) == 0)[:, None],
        )
