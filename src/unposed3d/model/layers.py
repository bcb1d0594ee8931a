"""Pre-norm transformer layers over tokens [B, N, width], which add their results to their inputs; convolutions."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def learned(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(*shape))


def silence(*layers: nn.Linear) -> None:
    """Make these layers answer zero until they are trained."""
    for layer in layers:
        nn.init.zeros_(layer.weight)
        nn.init.zeros_(layer.bias)


def head(width: int, outputs: int) -> nn.Sequential:
    """A small MLP that starts out answering zero."""
    last = nn.Linear(width, outputs)
    silence(last)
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
        if query.is_cpu:  # where this is over twice as fast
            mixed = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1) @ value
        else:
            mixed = F.scaled_dot_product_attention(query, key, value)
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


class Conv(nn.Module):
    """A convolution that keeps its weights as a matrix, the form that the Muon optimizer trains."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1, gain: float = 1.0) -> None:
        super().__init__()
        self.size, self.stride = size, stride
        self.weight = nn.Parameter(torch.randn(outputs, size * size * inputs) * gain / (size * inputs**0.5))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, maps: Tensor) -> Tensor:
        kernel = self.weight.view(len(self.weight), self.size, self.size, -1).permute(0, 3, 1, 2)
        return F.conv2d(maps, kernel, self.bias, self.stride, padding=(self.size - 1) // 2)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(Conv(width, width, gain=1.4), nn.ReLU(True), Conv(width, width, gain=0.5))

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.layers(maps)
