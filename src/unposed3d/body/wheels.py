"""A car's four wheels look alike, so a badly seen one borrows the best one's face."""

from __future__ import annotations

from functools import cache

import torch
from torch import Tensor

from unposed3d.body.surface import WHEEL_TEXELS, WHEELS, wheel_reach
from unposed3d.geometry.images import pixel_centres, ramp

STOCK_RIM = 0.69  # in wheel radii
STOCK = 4  # as a source: none of the car's own wheels
LEGIBLE = 0.17  # the mean quality below which a wheel's design can't be made out
RIM_PRIOR = 100  # texels' worth of belief in the stock wheel's brightness
GOOD_ENOUGH = 0.72  # of the best wheel's quality


def in_tyre(picture: Tensor, rim: float, tone: float) -> Tensor:
    """A wheel's picture [3, texels, texels] with plain rubber of about `tone` outside the radius `rim`."""
    reach = wheel_reach(picture.shape[-1])
    rubber = tone * (0.75 + 0.4 * torch.sin(torch.pi * ramp(reach, rim + 0.02, 1)))
    return torch.lerp(picture, rubber, ramp(reach, rim - 0.01, rim + 0.03))


@cache
def stock_wheel(texels: int = WHEEL_TEXELS) -> Tensor:
    """A plain alloy wheel with five pairs of spokes [3, texels, texels]."""
    x, z = (pixel_centres(texels, texels) - texels / 2).unbind(-1)
    reach, sector = wheel_reach(texels), 2 * torch.pi / 5
    off_spoke = (((torch.atan2(z, x) % sector - sector / 2).abs() - 0.2).abs() * reach).abs()
    metal = torch.stack([1 - ramp(off_spoke, 0.025, 0.065), 1 - ramp(reach, 0.17, 0.22), ramp(reach, 0.61, 0.65)])
    rim = 0.09 + metal.amax(0) * (0.45 + 0.15 * ramp(reach, 0.05, 0.3) - 0.05 * z / texels * 4)
    return in_tyre(rim.expand(3, -1, -1), STOCK_RIM, 0.105)


def _faces(atlas: Tensor) -> Tensor:
    """A view [2 sides, 2 axles, C, texels, texels] of an atlas [2, C, H, W]."""
    return atlas[WHEELS].unflatten(-2, (2, -1)).transpose(1, 2)


def rim_light(colors: Tensor, quality: Tensor, unseen: float) -> float:
    """How bright the rims are beside the stock wheel's, as far as they were seen at all."""
    rim = wheel_reach() < 0.7
    weight = _faces(quality)[..., rim]
    total = (_faces(colors)[..., rim].mean(2, True) * weight).sum() / stock_wheel()[:, rim].mean()
    return float(((total + RIM_PRIOR * unseen) / (weight.sum() + RIM_PRIOR)).clamp(0.35, 1.3))


def wheel_sources(quality: Tensor) -> Tensor:
    """The wheel that each wheel should copy [4], given how well the atlas [2, 1, H, W] was seen."""
    seen = _faces(quality)[..., wheel_reach() < 0.75].mean((2, 3)).flatten()
    if seen.max() < LEGIBLE:
        return torch.full((4,), STOCK)
    return torch.where(seen >= GOOD_ENOUGH * seen.max(), torch.arange(4), seen.argmax())


def copy_wheels(atlas: Tensor, sources: Tensor, stock: Tensor) -> Tensor:
    """The atlas [2, C, H, W] with each wheel's face taken from its source."""
    faces = _faces(atlas).flatten(0, 1)
    copied = atlas.clone()
    _faces(copied)[:] = torch.cat([faces, stock.expand_as(faces[:1])])[sources].unflatten(0, (2, 2))
    return copied


def share_wheels(colors: Tensor, quality: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Evidence [2, 3 or 1, H, W] in which every wheel is legible, and each wheel's source."""
    sources = wheel_sources(quality)
    return copy_wheels(colors, sources, stock_wheel()), copy_wheels(quality, sources, torch.ones(())), sources
