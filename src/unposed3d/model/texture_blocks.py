"""Gives each placed token the appearance of its spot on the car."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.model.config import ModelConfig
from unposed3d.model.layers import CrossBlock


class TextureBlocks(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        self.modulation = nn.Sequential(nn.Linear(3, width), nn.SiLU(), nn.Linear(width, 2 * width))
        self.blocks = nn.ModuleList(CrossBlock(width, config.heads) for _ in range(config.texture_blocks))

    def forward(self, tokens: Tensor, points: Tensor, z_patch: Tensor) -> Tensor:
        gamma, beta = self.modulation(4 * points).chunk(2, -1)
        tokens = (1 + gamma) * F.layer_norm(tokens, tokens.shape[-1:]) + beta
        for block in self.blocks:
            tokens = block(tokens, z_patch)
        return tokens
