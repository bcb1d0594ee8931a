"""Pre-norm transformer layers over tokens [B, N, width]. Each adds its result to its input."""

from __future__ import annotations

import torch
from torch import Tensor, nn


def learned(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(*shape))


def head(width: int, outputs: int) -> nn.Sequential:
    """A small MLP that starts out answering zero."""
    last = nn.Linear(width, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), last)


class Attention(nn.Module):
    """Attends to `context`, or to the tokens themselves."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)

    def forward(self, tokens: Tensor, context: Tensor | None = None) -> Tensor:
        normed = self.norm(tokens)
        parts = (self.query(normed), *self.key_value(normed if context is None else context).chunk(2, -1))
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        # Written out, because on a CPU this is over twice as fast as scaled_dot_product_attention.
        mixed = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1) @ value
        return tokens + self.out(mixed.transpose(1, 2).flatten(2))


class Mlp(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.SiLU(), nn.Linear(3 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.layers(tokens)


def self_block(width: int, heads: int) -> nn.Sequential:
    return nn.Sequential(Attention(width, heads), Mlp(width))


class CrossBlock(nn.Module):
    """Cross-attention, self-attention and an MLP."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.cross, self.rest = Attention(width, heads), self_block(width, heads)

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        return self.rest(self.cross(tokens, context))
