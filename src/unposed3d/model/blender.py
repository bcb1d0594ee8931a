"""The painter's last level. For each texel it weighs the photos against what was invented, and restores detail."""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.body.parts import Part
from unposed3d.body.surface import WHEELS, wheel_reach
from unposed3d.model.layers import Conv, Residual
from unposed3d.runtime.devices import on_own_device

SOURCES = 4  # the side's own pixels, the other side's, the painter's invention, and the prior
ACCENTS = 3  # see AppearancePrior.accents
OUTPUTS = [SOURCES, ACCENTS, 3, len(Part)]  # changes to the sources' log odds, the accents, the colour and the parts
INPUTS = 2 * 4 + 2 * 3  # both sides' evidence, the draft and the prior
RIM_REACH = 0.72  # in wheel radii


@dataclass(frozen=True)
class Draft:
    """The atlas as the painter's U-Net leaves it."""

    sources: Tensor  # [2 sides, 3, 3, H, W]: the colours of the first three sources
    shares: Tensor  # [2, 3, 1, H, W], which sum to 1 over those sources
    part_logits: Tensor  # [parts, H, W], the same for both sides
    paint: Tensor  # [3]
    maps: Tensor  # [1, C, H / 2, W / 2]

    @property
    def invented(self) -> Tensor:
        """[3, H, W], with no pixel copied from a photo."""
        return self.sources[0, 2]

    @property
    def texture(self) -> Tensor:
        return (self.sources * self.shares).sum(1)


@dataclass(frozen=True)
class AppearancePrior:
    """A crisp, likely car: an archetype over the shell, and round rims on the wheels."""

    colors: Tensor  # [2, 3, H, W]
    parts: Tensor  # [parts, H, W]
    wanted: Tensor  # [1, H, W], its share before the blender has its say
    accents: Tensor  # [ACCENTS, 3, H, W]: lines to add, each at the strength that the blender starts from


@dataclass(frozen=True)
class Painting:
    texture: Tensor  # [2, 3, H, W]
    copied: Tensor  # [2, 2, H, W]: the shares of a side's own pixels and of the other side's
    parts: Tensor  # [parts, H, W], probabilities that the prior has a say in
    seen_parts: Tensor  # [parts, H, W], logits from the photos alone
    departure: Tensor  # [2, 1, H, W], how far the blender moved from its starting blend


class Blender(nn.Module):
    """Starts out changing nothing."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.stem, self.from_draft = Conv(4 * INPUTS + 1, width, size=1), Conv(width, width, size=1, gain=0.2)
        self.layers = nn.Sequential(Residual(width), Residual(width))
        self.head = Conv(width, 4 * sum(OUTPUTS), size=1, gain=0)

    @on_own_device
    def forward(
        self, colors: Tensor, quality: Tensor, draft: Draft, prior: AppearancePrior, coarseness: float
    ) -> Painting:
        """From evidence [2, 3 or 1, H, W]. `coarseness` is the log size of the sharpest photo's pixels, in cm."""
        texture = draft.texture.detach()
        seen = torch.cat([4 * (colors - texture) * (16 * quality).clamp_max(1), 2 * quality.sqrt() - 1], 1)
        tones = (4 * layer.clamp_min(0).add(0.01).sqrt() - 2.4 for layer in (texture, prior.colors))
        inputs = F.pixel_unshuffle(torch.cat([seen, seen.flip(0), *tones], 1), 2)
        inputs = F.pad(inputs, (0, 0, 0, 0, 0, 1), value=2 * coarseness).contiguous(memory_format=torch.channels_last)
        maps = self.layers(self.stem(inputs) + self.from_draft(draft.maps))
        outputs = F.pixel_shuffle(self.head(maps).contiguous().float(), 2)
        odds, accents, change, parts = outputs.split(OUTPUTS, 1)

        shares = torch.cat([draft.shares[:, :, 0] * (1 - prior.wanted), prior.wanted.expand_as(quality)], 1)
        shares = shares * (2 * odds).clamp(-8, 8).exp()
        shares = shares / shares.sum(1, keepdim=True)
        blend = (draft.sources * shares[:, :3, None]).sum(1) + prior.colors * shares[:, 3:]
        blend = blend + (prior.accents * (1 + accents[:, :, None])).sum(1)
        blend = blend + 0.3 * change * (blend.detach().clamp_min(0) + 0.1)
        blend[WHEELS] = prior.colors[WHEELS] * _wheel_gains(change[WHEELS])

        copied = shares[:, :2].detach().clone()
        copied[WHEELS] = 0
        logits = draft.part_logits + 2 * parts.mean(0)
        departure = outputs[:, : -len(Part)].square().mean(1, keepdim=True)
        return Painting(blend, copied, logits.softmax(0).lerp(prior.parts, prior.wanted), logits, departure)


def _wheel_gains(change: Tensor) -> Tensor:
    """One gain for all rims and one for all tyres, since anything finer would show when a wheel spins."""
    rim = ((RIM_REACH - wheel_reach().to(change.device)) * 20).sigmoid().repeat(2, 1)
    rings = torch.stack([rim, 1 - rim])[:, None]
    means = (change.mean(0) * rings).sum((2, 3), keepdim=True) / rings.sum((2, 3), keepdim=True)
    return (means.exp() * rings).sum(0)
