"""Generic cars with sharp lamps, windows and bumpers, in any paint, for the sides that no photo shows.

The painter knows roughly what an unseen side looks like, but hedges between designs. An archetype commits to one.
"""

from __future__ import annotations

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.body import Shape, template
from unposed3d.body.parts import Part
from unposed3d.body.surface import ATLAS_HEIGHT, SHELL_WIDTH
from unposed3d.body.warping import GUIDE_SIZE, find_flow, guide, warp
from unposed3d.geometry.images import blur, luma, ramp, resize

LAYER_RANGE = (-0.5, 1.3)  # of the stored bytes
SHORTLIST = 4
GUESSED_TRUST = 0.3  # in the painter's parts where nothing was seen
TONE_SIGMA = 4.0  # in cells of a guide
TONED_PARTS = [Part.PAINT, Part.GLASS]
DARK_QUANTILES = torch.linspace(0.1, 0.5, 5)
STEEPEST_CURVE = 1.45
LAMP_DEPTH = 2.0  # how much more than other parts a lamp shows the tone curve
SHARPENING, SHARPENING_SIGMA = 1.0, 1.5  # undoes the blur of averaging cars
SEAMED_PARTS, SEAM_DEPTH = [Part.LAMP, Part.GLASS], 0.5


def _tone_curve(colors: Tensor, photographed: Tensor, where: Tensor) -> float:
    """The power that darkens `colors` as the photos are. The studio's light was flatter than a street's."""
    if where.sum() < 100:
        return STEEPEST_CURVE
    own, real = (
        (luma(image.clamp(0, 0.9))[0, where].quantile(DARK_QUANTILES) + 0.02).log() for image in (colors, photographed)
    )
    return float((real.mean() / own.mean()).clamp(1, STEEPEST_CURVE))


def _seams(parts: Tensor) -> Tensor:
    """Thin lines [H, W] around the given parts [C, H, W]."""
    smooth = blur(parts, 1.0)
    slope = torch.hypot(*torch.gradient(smooth, dim=(1, 2)))
    return ((-((smooth - 0.55) / (0.9 * slope + 1e-3)).square()).exp() * ramp(slope, 0.04, 0.1)).sum(0).clamp_max(1)


class Archetypes(nn.Module):
    shapes: Tensor  # [K, shape values]
    layers: Tensor  # [K, 4, H, W] over the shell, uint8: colour = base (3) + cover (1) × paint
    parts: Tensor  # [K, parts, H / 2, W / 2], uint8

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("shapes", template().vector.repeat(count, 1))
        self.register_buffer("layers", torch.zeros(count, 4, ATLAS_HEIGHT, SHELL_WIDTH, dtype=torch.uint8))
        self.register_buffer("parts", torch.zeros(count, len(Part), ATLAS_HEIGHT // 2, SHELL_WIDTH // 2).byte())

    def store(self, number: int, shape: Shape, layers: Tensor, parts: Tensor) -> None:
        low, high = LAYER_RANGE
        vars(self).pop("_guides", None)
        self.shapes[number] = shape.vector
        self.layers[number] = (255 * (layers.clamp(low, high) - low) / (high - low)).round()
        self.parts[number] = (255 * F.avg_pool2d(parts, 2)).round()

    @cached_property
    def _guides(self) -> Tensor:
        return torch.stack([guide(Shape(v), p / 255) for v, p in zip(self.shapes, self.parts, strict=True)])

    def _closest(self, shape: Shape, parts: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
        """The layers and parts of the archetype that can best be warped onto these `parts`, so warped."""
        goal, guides = guide(shape, parts)[:-1], self._guides[:, :-1]  # without the plate, which a blur would bend
        trust = resize(seen, *GUIDE_SIZE)[0].clamp_min(GUESSED_TRUST)
        shortlist = (guides - goal).square().mean((1, 2, 3)).argsort()[:SHORTLIST].tolist()
        best = min(shortlist, key=lambda number: find_flow(guides[number], goal, trust, rough=True)[1])
        (low, high), (flow, _) = LAYER_RANGE, find_flow(guides[best], goal, trust)
        layers = warp(low + (high - low) * (self.layers[best] / 255), flow)
        return layers, resize(warp(self.parts[best] / 255, flow), SHELL_WIDTH, ATLAS_HEIGHT)

    def dress(
        self, shape: Shape, texture: Tensor, parts: Tensor, paint: Tensor, seen: Tensor, light: float
    ) -> tuple[Tensor, Tensor]:
        """The closest archetype's colours [3, H, W] and parts, fitted to a painted shell and to its tones.

        `texture`, `parts` and `seen` [C, H, W] are the painter's colours and parts, and where photos back them.
        `light` dims what isn't paint.
        """
        layers, own_parts = self._closest(shape, parts, seen)
        base, cover = layers.split([3, 1])
        unpainted = 1 - own_parts[Part.PAINT]
        colors = (base * (1 - (1 - light) * unpainted) + cover * paint.view(3, 1, 1)).clamp_min(0)
        curve = _tone_curve(colors, texture, (unpainted > 0.7) & (parts[Part.PAINT] < 0.5) & (seen[0] > 0.9))
        colors = colors ** (1 + (curve - 1) * (unpainted / 2 + LAMP_DEPTH * own_parts[Part.LAMP]))
        for part in TONED_PARTS:
            agreed = (parts[part] * own_parts[part]).square()[None]
            sums = blur(resize(torch.cat([(texture - colors) * agreed, agreed]), *GUIDE_SIZE), TONE_SIGMA)
            sums = sums + 0.05 * sums.mean((1, 2), keepdim=True)
            colors = colors + own_parts[part] * resize(sums[:3] / (sums[3:] + 1e-6), SHELL_WIDTH, ATLAS_HEIGHT)
        colors = colors + SHARPENING * (luma(colors) - blur(luma(colors), SHARPENING_SIGMA))
        return colors * (1 - SEAM_DEPTH * _seams(own_parts[SEAMED_PARTS])), own_parts
