"""Gives each placed token the appearance of its spot on the car."""

from __future__ import annotations

import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.model.layers import CrossBlock, silence


class TextureBlocks(nn.Module):
    """adaLN on a token's position, then blocks that attend to the photos' patches.

    With `residual`, the modulation is added to the tokens. It and the cross-attention then start out changing nothing.
    """

    def __init__(self, width: int, heads: int, blocks: int, residual: bool = False) -> None:
        super().__init__()
        self.residual = residual
        modulate, layers = nn.Linear(width, 2 * width), [CrossBlock(width, heads) for _ in range(blocks)]
        self.modulation = nn.Sequential(nn.Linear(3, width), nn.SiLU(), modulate)
        self.blocks = nn.ModuleList(layers)
        if residual:
            silence(modulate, *(layer.cross.out for layer in layers))

    def forward(self, tokens: Tensor, points: Tensor, z_patch: Tensor) -> Tensor:
        gamma, beta = self.modulation(4 * points).chunk(2, -1)
        normed = F.layer_norm(tokens, tokens.shape[-1:])
        tokens = (tokens if self.residual else normed) + gamma * normed + beta
        for block in self.blocks:
            tokens = block(tokens, z_patch)
        return tokens
