"""Random numbers and fields with a leading batch dimension, shaped to broadcast over images."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def uniform(count: int, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(count, 1, 1, 1)


def log_uniform(count: int, low: float, high: float) -> Tensor:
    return uniform(count, math.log(low), math.log(high)).exp()


def normal(count: int, deviation: float, channels: int = 1) -> Tensor:
    return deviation * torch.randn(count, channels, 1, 1)


def sometimes(count: int, share: float) -> Tensor:
    """1 for about `share` of the samples, and 0 for the rest."""
    return (torch.rand(count, 1, 1, 1) < share).float()


def cast(count: int, deviation: float) -> Tensor:
    """Log gains [B, 3, 1, 1], mostly from warm to cool, as light's colour varies."""
    return normal(count, deviation) * torch.tensor([1.0, 0, -1]).view(3, 1, 1) + normal(count, deviation / 2, 3)


def clouds(count: int, cells: tuple[int, int], size: tuple[int, int]) -> Tensor:
    """Smooth noise [B, 1, H, W] of about unit deviation. Both `cells` and `size` are width, then height."""
    return 1.4 * F.interpolate(torch.randn(count, 1, *cells[::-1]), size[::-1], mode="bilinear")
