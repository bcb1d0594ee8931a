"""Other paints and other light, for cars that were all photographed in one studio."""

from __future__ import annotations

import colorsys
import random
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.body.parts import Part, repaint
from unposed3d.geometry.images import luma
from unposed3d.photos.degrading import log_uniform


def random_tint() -> Tensor:
    """A change of exposure and white balance [3, 1, 1]."""
    warmth = random.gauss(0, 0.05)
    return log_uniform(0.72, 1.35) * torch.tensor([1 + warmth, 1, 1 - warmth]).view(3, 1, 1)


def _paint_like(paint: Tensor) -> Tensor:
    """A colour of any hue that is about as bright as `paint`, so the car's reflections still suit it."""
    color = torch.tensor(colorsys.hsv_to_rgb(random.random(), random.uniform(0.05, 1), 1))
    brightness = float(luma(paint.view(3, 1, 1))) * random.uniform(0.7, 1.2) + random.uniform(0, 0.2)
    return color * min(0.95, brightness / float(luma(color.view(3, 1, 1))))


@dataclass(frozen=True)
class Relighting:
    """A change to every texel of one car's atlases [2, 3, H, W]."""

    painted: Tensor  # [1, H, W]
    old_paint: Tensor
    new_paint: Tensor
    tint: Tensor
    gain: Tensor  # [2 or 1, 3, H, W]
    veil: Tensor  # [3, H, W], the sky's reflection

    @staticmethod
    def random(paint: Tensor, parts: Tensor, normals: Tensor) -> Relighting:
        """`normals` [3, H, W] are the left side's."""
        sun = F.normalize(torch.tensor([random.gauss(0, 0.6), random.gauss(0, 0.6), 0.8]), dim=0)
        sunlight = torch.einsum("sc,chw->shw", torch.stack([sun, sun * torch.tensor([1, -1, 1])]), normals)
        shading = 1 + random.uniform(0, 0.5) * (sunlight.clamp_min(0) - 0.4)
        glass = 1 - parts[Part.GLASS] * random.uniform(0, 0.7)
        glossy = (parts[Part.PAINT] + parts[Part.GLASS]) * normals[2].clamp_min(0).square()
        sky = torch.tensor([0.6, 0.75, 1]).view(3, 1, 1) * random.uniform(0, 0.5) ** 2
        new_paint = _paint_like(paint) if random.random() < 0.6 else paint
        tint = random_tint()
        return Relighting(
            parts[Part.PAINT][None], paint, new_paint, tint, (shading * glass)[:, None] * tint, glossy * sky
        )

    @property
    def paint(self) -> Tensor:
        return self.new_paint * self.tint.flatten()

    def __call__(self, colors: Tensor) -> Tensor:
        if self.new_paint is not self.old_paint:
            colors = repaint(colors, self.painted, self.old_paint, self.new_paint)
        return torch.addcmul(self.veil, colors, self.gain * (1 - self.veil)).clamp_(0, 1)
