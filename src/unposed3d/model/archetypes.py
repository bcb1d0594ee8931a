"""Generic cars with sharp lamps, windows and bumpers, in any paint, for the sides that no photo shows.

The painter knows roughly what an unseen side looks like, but hedges between designs. An archetype commits to one.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.body import Shape, template
from unposed3d.body.parts import Part
from unposed3d.body.surface import ATLAS_HEIGHT, SHELL_WIDTH
from unposed3d.body.warping import GUIDE_SIZE, find_flow, guide, warp
from unposed3d.geometry.images import blur, resize

LAYER_RANGE = (-0.5, 1.3)  # of the stored bytes
SHORTLIST = 4
GUESSED_TRUST = 0.3  # in the painter's parts where nothing was seen
TONE_SIGMA = 4.0  # in cells of a guide
TONED_PARTS = [Part.PAINT, Part.GLASS]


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
        self.shapes[number] = shape.vector
        self.layers[number] = (255 * (layers.clamp(low, high) - low) / (high - low)).round()
        self.parts[number] = (255 * F.avg_pool2d(parts, 2)).round()

    def dress(
        self, shape: Shape, texture: Tensor, parts: Tensor, paint: Tensor, seen: Tensor, light: float
    ) -> tuple[Tensor, Tensor]:
        """The closest archetype's colours [3, H, W] and parts, fitted to a painted shell and to its tones.

        `texture`, `parts` and `seen` [C, H, W] are the painter's colours and parts, and where photos back them.
        `light` dims what isn't paint.
        """
        goal, trust = guide(shape, parts), resize(seen, *GUIDE_SIZE)[0].clamp_min(GUESSED_TRUST)
        guides = torch.stack([guide(Shape(v), p / 255) for v, p in zip(self.shapes, self.parts, strict=True)])
        goal, guides = goal[:-1], guides[:, :-1]  # without the plate, which a blurred guess would bend
        shortlist = (guides - goal).square().mean((1, 2, 3)).argsort()[:SHORTLIST].tolist()
        matches = {number: find_flow(guides[number], goal, trust) for number in shortlist}
        best = min(shortlist, key=lambda number: matches[number][1])

        low, high = LAYER_RANGE
        base, cover = warp(low + (high - low) * (self.layers[best] / 255), matches[best][0]).split([3, 1])
        own_parts = resize(warp(self.parts[best] / 255, matches[best][0]), SHELL_WIDTH, ATLAS_HEIGHT)
        colors = base * torch.lerp(torch.tensor(light), torch.ones(()), own_parts[Part.PAINT]) + cover * paint.view(
            3, 1, 1
        )
        for part in TONED_PARTS:
            agreed = (parts[part] * own_parts[part]).square()[None]
            sums = blur(resize(torch.cat([(texture - colors) * agreed, agreed]), *GUIDE_SIZE), TONE_SIGMA)
            sums = sums + 0.05 * sums.mean((1, 2), keepdim=True)
            colors = colors + own_parts[part] * resize(sums[:3] / (sums[3:] + 1e-6), SHELL_WIDTH, ATLAS_HEIGHT)
        return colors, own_parts
