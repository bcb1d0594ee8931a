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
from unposed3d.geometry.images import resize

LAYER_RANGE = (-0.5, 1.3)  # of the stored bytes
SHORTLIST = 4
GUESSED_TRUST = 0.3  # in the painter's parts where nothing was seen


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

    def closest(self, shape: Shape, parts: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
        """The layers and parts of the archetype that can best be warped onto these `parts`, so warped."""
        goal, guides = guide(shape, parts)[:-1], self._guides[:, :-1]  # without the plate, which a blur would bend
        trust = resize(seen, *GUIDE_SIZE)[0].clamp_min(GUESSED_TRUST)
        shortlist = (guides - goal).square().mean((1, 2, 3)).argsort()[:SHORTLIST].tolist()
        best = min(shortlist, key=lambda number: find_flow(guides[number], goal, trust, rough=True)[1])
        (low, high), (flow, _) = LAYER_RANGE, find_flow(guides[best], goal, trust)
        layers = warp(low + (high - low) * (self.layers[best] / 255), flow)
        return layers, resize(warp(self.parts[best] / 255, flow), SHELL_WIDTH, ATLAS_HEIGHT)
