"""What each texel is made of."""

from __future__ import annotations

from enum import IntEnum

import torch
from torch import Tensor

from unposed3d.geometry.images import luma, ramp


class Part(IntEnum):
    PAINT = 0
    GLASS = 1
    LAMP = 2
    PLATE = 3
    TRIM = 4  # grilles, mouldings, the floor and the wheel wells
    WHEEL = 5


def repaint(colors: Tensor, paint: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """Swap paint colour `old` [3] for `new` where `paint` [..., 1, H, W] is 1, keeping shade and gloss."""
    brightness, base = luma(colors), luma(old.view(3, 1, 1))
    shade = ((brightness + 0.03) / (base + 0.03)).clamp_max(1)
    gloss = ((brightness - base) / (1.05 - base)).clamp_min(0)
    # Vivid paint shows its own amount: how much of its hue a texel has.
    hue = old - old.mean()
    by_hue = (torch.einsum("...chw,c->...hw", colors, hue) / (hue @ hue + 1e-6)).clamp_min(0).unsqueeze(-3)
    amount = torch.lerp(shade * (1 - gloss), by_hue, ramp(hue.norm(), 0.04, 0.12))
    return torch.addcmul(colors, paint * amount, (new - old).view(3, 1, 1)).clamp(0, 1)
