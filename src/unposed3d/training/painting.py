"""Teaches the painter to turn a glimpse of a car into its whole texture. No renderer is in the loop."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.utils import make_grid

from unposed3d.body import Shape, grid
from unposed3d.body.parts import Part
from unposed3d.body.surface import ATLAS_HEIGHT, SHELL_WIDTH
from unposed3d.body.wheels import copy_wheels, share_wheels, stock_wheel
from unposed3d.losses import Lpips
from unposed3d.model.painter import Painting
from unposed3d.runtime.precision import autocast
from unposed3d.training.augmentation import Relighting
from unposed3d.training.cache import Record
from unposed3d.training.decals import Canvas, add_lettering, swap_plate
from unposed3d.training.stage1 import rarity

# Shares of samples.
SINGLE_VIEW, FROM_ABOVE, NEW_LOOK, NEW_PLATES, LETTERED = 0.75, 0.12, 0.55, 0.5, 0.15
PATCH = (112, 112)  # rows and columns of the patch that LPIPS looks at
WEIGHTS = {"l1": 3.0, "lpips": 1.0, "invented": 0.3, "parts": 0.15, "paint": 0.3}


def _seen_from_above(car: Record, texture: Tensor) -> tuple[Tensor, Tensor]:
    """Evidence as a high camera would give it, which the photos never do."""
    azimuth, rise = random.uniform(0, 2 * math.pi), random.uniform(0.3, 1.0)
    towards = F.normalize(torch.tensor([math.cos(azimuth), math.sin(azimuth), rise]), dim=0)
    facing = torch.einsum("sc,chw->shw", grid.both_sides(towards), car["normals"])
    return texture.clone(), (facing.clamp_min(0) * car["exists"])[:, None]


def _sample(car: Record, glimpse: int, augment: bool) -> Record:
    colors, quality = (car["evidence"][glimpse] / 255).split([3, 1], 1)
    texture, parts, paint = car["texture"].float(), car["parts"].float(), car["paint"]
    if augment and random.random() < FROM_ABOVE:
        colors, quality = _seen_from_above(car, texture)
    canvas = Canvas(colors, quality, texture, parts)
    if augment and random.random() < NEW_PLATES:
        for end, height in zip((1, -1), car["plate_heights"].tolist(), strict=True):
            if height or end == 1:
                swap_plate(canvas, car["points"], end, height)
    if augment and random.random() < LETTERED:
        add_lettering(canvas)
    if augment and random.random() < NEW_LOOK:
        look = Relighting.random(paint, parts, car["normals"], one_sided=0)
        colors, texture, paint = look(colors), look(texture), look.paint
    colors, quality, sources = share_wheels(colors, quality)
    sample = {"colors": colors, "quality": quality, "texture": copy_wheels(texture, sources, stock_wheel())}
    if augment and random.random() < 0.5:
        sample = {name: atlas.flip(0) for name, atlas in sample.items()}
    return sample | {
        "parts": F.avg_pool2d(parts, 2),
        "paint": paint,
        "geometry": car["geometry"].float(),
        "features": car["features"][glimpse].float(),
        "weight": car["exists"][None, None].float(),
    }


def paint_samples(painter: nn.Module, samples: list[Record]) -> tuple[Painting, Record]:
    batch = {name: torch.stack([sample[name] for sample in samples]) for name in samples[0]}
    with autocast():
        return painter(batch["colors"], batch["quality"], batch["geometry"], batch["features"]), batch


def _patch(atlas: Tensor, side: int, row: int, column: int) -> Tensor:
    """A patch of the shell [2, 3, H, W]. Past either end of one side, it continues onto the other."""
    band = atlas[:, :, row : row + PATCH[0], :SHELL_WIDTH]
    left, right = max(0, -column), max(0, column + PATCH[1] - SHELL_WIDTH)
    other = band[1 - side]
    middle = band[side, ..., column + left : column + PATCH[1] - right]
    return torch.cat([other[..., :left].flip(-1), middle, other[..., SHELL_WIDTH - right :].flip(-1)], -1)


def _random_spot() -> tuple[int, int, int]:
    """A side, row and column for a patch, most often at the ends, where cars differ most."""
    column = random.choice([random.randint(-40, 10), random.randint(326, 376), random.randint(60, 280)])
    return random.randrange(2), random.randint(0, ATLAS_HEIGHT - PATCH[0] - 8), column


def painting_terms(lpips: Lpips, painting: Painting, truth: Record) -> dict[str, Tensor]:
    """Weighted. Each texel's error counts for `truth["weight"]`."""
    target, weight = truth["texture"], truth["weight"]
    texture = torch.lerp(target, painting.texture, weight * truth.get("copying_allowed", 1))
    spots = [_random_spot() for _ in target]
    patches = (
        torch.stack([_patch(atlas, *spot) for atlas, spot in zip(atlases.unbind(), spots, strict=True)])
        for atlases in (texture, target)
    )
    with autocast():
        perceptual = lpips(*patches).mean()
    part_weights = 1 + 4 * (torch.arange(len(Part)) == Part.PLATE)
    terms = {
        "l1": F.l1_loss(texture, target),
        "lpips": perceptual,
        "invented": ((painting.invented - target).abs() * weight).mean(),
        "parts": F.cross_entropy(painting.part_logits, truth["parts"], part_weights.float()),
        "paint": F.l1_loss(painting.paint, truth["paint"]),
    }
    return {name: WEIGHTS[name] * term for name, term in terms.items()}


def picture_of(painting: Painting, truth: Record) -> Tensor:
    """The first samples' evidence, painted texture and target, side by side."""
    columns = [truth["colors"] * (truth["quality"] > 0), painting.texture, truth["texture"]]
    return make_grid(torch.cat([column * (truth["weight"] > 0) for column in columns], -1)[:8, 0], nrow=1)


class PaintingObjective:
    def __init__(self, cars: Sequence[Record], held_out: Sequence[Record]) -> None:
        self.cars, self.held_out = cars, held_out
        self.car_weights = rarity(Shape(torch.stack([car["shape"] for car in cars])).size)
        self.lpips = Lpips(stages=4)

    def losses(self, module: nn.Module, batch: int, progress: float) -> dict[str, Tensor]:
        samples = []
        for car in random.choices(self.cars, self.car_weights, k=batch):
            glimpses = ((car["views"] == 1) == (random.random() < SINGLE_VIEW)).nonzero()[:, 0].tolist()
            samples.append(_sample(car, random.choice(glimpses), augment=True))
        return painting_terms(self.lpips, *paint_samples(module, samples))

    def report(self, module: nn.Module) -> tuple[dict[str, float], Tensor]:
        cars = self.held_out[:16]
        samples = [_sample(car, 3 * rank % int((car["views"] == 1).sum()), False) for rank, car in enumerate(cars)]
        painting, truth = paint_samples(module, samples)
        terms = painting_terms(self.lpips, painting, truth)
        return {name: float(term) for name, term in terms.items()}, picture_of(painting, truth)
