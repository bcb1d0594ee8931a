"""Notices photos that are plainly of different cars."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.model.weights import Model
from unposed3d.reconstruction.encoding import Encoded
from unposed3d.reconstruction.shape.predict import run_network
from unposed3d.runtime.errors import InputError

# Differences that photos of one car don't reach, even under different light.
HUE_LIMIT, BRIGHTNESS_LIMIT, SIZE_LIMIT = 0.33, 0.9, 0.35
VIVID = 0.4


def differences(model: Model, encoded: Encoded) -> Tensor:
    """How far apart the cars of every two photos look [3, V, V]: in hue, brightness and size."""
    alone = run_network(model, encoded, torch.arange(len(encoded.features))[:, None])
    x, y, z = alone.gaussians.means.mean(0).unbind(-1)
    doors = (x.abs() < 0.2) & (y.abs() > 0.3) & ((z + 0.05).abs() < 0.13)
    brightness = alone.gaussians.colors[:, doors].clamp(0, 1).mean((1, 2))[:, None] + 0.15
    hue = F.normalize(encoded.colors + 0.15, p=1) * 3 - 1
    hue = hue / (hue.norm(dim=1, keepdim=True) + VIVID)  # how vivid a vivid paint looks depends on the view
    traits = (hue, brightness.log(), alone.size.log())
    return torch.stack([torch.cdist(trait, trait) for trait in traits])


def check_same_car(model: Model, encoded: Encoded, names: Sequence[str]) -> None:
    if len(names) < 2:
        return
    excess = differences(model, encoded) / torch.tensor([HUE_LIMIT, BRIGHTNESS_LIMIT, SIZE_LIMIT]).view(3, 1, 1)
    apart = excess.amax(0)
    typical = int(apart.sum(1).argmin())
    # One stray resemblance doesn't clear a photo, and one stray difference doesn't condemn it.
    alike = apart[typical] <= 1
    odd = ~alike & (apart[:, alike].quantile(0.5, dim=1) > 1)
    if odd.any():
        strangers = ", ".join(name for name, is_odd in zip(names, odd, strict=True) if is_odd)
        trait = ("paint", "paint", "size")[int(excess[:, typical, odd].amax(1).argmax())]
        raise InputError(
            f"{strangers}: not the same car as in {names[typical]}, going by its {trait}; give photos of one car"
        )
