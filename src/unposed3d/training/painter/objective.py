"""Teaches the painter by drawing the splats that would ship, and comparing them with a real photo.

Where no photo can judge, its invention, parts and paint are held near a reference: in stage 1 the car's texture from
all its views, and in stage 2 what the starting model made of the clean photos.
"""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.utils import make_grid

from unposed3d.body import Surface
from unposed3d.body.parts import Part
from unposed3d.body.surface import SHELL
from unposed3d.geometry import Splats
from unposed3d.geometry.images import blur, ramp, resize
from unposed3d.geometry.views import View, windowed
from unposed3d.losses import Lpips
from unposed3d.model.weights import Model
from unposed3d.reconstruction.appearance.detail import PaintedAtlas, detailed_splats
from unposed3d.reconstruction.appearance.paint import paint
from unposed3d.render import composite, project
from unposed3d.runtime.precision import autocast
from unposed3d.runtime.seeding import seeded
from unposed3d.training.config import TrainConfig
from unposed3d.training.painter.cars import PainterCar
from unposed3d.training.painter.critic import Critic
from unposed3d.training.painter.pairs import Pair, draw_pair
from unposed3d.training.terms import draw_view_count

PATCH = (144, 104)  # pixels across and down
HELD_OUT_CARS = 4  # of each set, for the reports
MOST_GAIN = 1.4  # between the exposures of two photos
# A smear matches its own photo, so it is charged for here. From poor evidence to useless:
STRETCHED_PIXELS = (0.045, 0.11)  # metres along the surface
GLANCING = (0.3, 0.1)  # qualities; at a glance, any paint is a mirror
OUTLINED_WEIGHT = 12.0  # of parts that people outlined, against the reference's
WEIGHTS = {
    "l1": 2.0, "lpips": 1.5, "adversarial": 0.05, "critic": 0.3,
    "invented": 0.5, "parts": 0.15, "paint": 0.3, "unseen": 0.06, "seam": 0.5, "smear": 5.0,
}  # fmt: skip


class PainterInTraining(nn.Module):
    """What the trainer updates and checkpoints."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        with seeded("critic"):
            self.painter, self.critic = model.painter, Critic()


@dataclass(frozen=True)
class Comparison:
    drawn: Tensor  # [3, H, W]; the photo itself wherever the two can't be compared
    real: Tensor
    judged: Tensor  # [H, W], where the critic looks


def _patch_of(view: View) -> View:
    """Around a random pixel of the car."""
    size, whole = torch.tensor(PATCH), torch.tensor([view.camera.width, view.camera.height])
    corner = random.choice((view.mask > 0.5).nonzero()).flip(0) - size // 2
    low, high = view.box.long().view(2, 2)
    corner = corner.minimum(high - size).maximum(low).minimum(whole - size).clamp_min(0)
    box = torch.cat([corner, corner + size])
    return view.reframed(windowed(view.camera, box.float(), *PATCH))


def _within(splats: Splats, view: View) -> Tensor:
    pixels, size = view.camera.project(splats.means)[0], torch.tensor(PATCH)
    return ((pixels - size / 2).abs() < size / 2 + 6).all(1).nonzero()[:, 0]


def _compare(work: PaintedAtlas, pair: Pair) -> Comparison:
    patch = _patch_of(pair.target)
    painted = detailed_splats(work, patch.camera)
    shown = _within(painted.splats, patch)
    projected, parts = project(painted.splats[shown], patch.camera), painted.parts[shown]
    drawn = composite(projected)
    kinds = torch.stack([parts == Part.PLATE, parts == Part.WHEEL, parts == Part.WHEEL], -1).float()
    plate, wheel, _ = composite(replace(projected, colors=kinds)).color
    # Plates are never learned. Outlines are the shape's business, and the background must not show through.
    inside = ramp(drawn.alpha.detach(), 0.9, 0.98) * ramp(blur(patch.mask, 0.8), 0.8, 1) * ramp(blur(plate, 2), 0.1, 0)
    real = patch.image
    if not pair.own:
        gain = ((drawn.color.detach() * inside).sum() + 1) / ((real * inside).sum() + 1)
        real = (real * gain.clamp(1 / MOST_GAIN, MOST_GAIN)).clamp_max(1)
    return Comparison(real.lerp(drawn.color, inside), real, inside * ramp(blur(wheel, 3), 0.2, 0))


def _smear(work: PaintedAtlas) -> Tensor:
    """How far the texture leaves the prior where the photos are poor."""
    quality, prior = work.seen.quality.amax(0), work.prior
    poor = ramp(work.pixel / quality.clamp_min(1e-3), *STRETCHED_PIXELS).maximum(ramp(quality, *GLANCING))
    goal = prior.colors + prior.accents[1:].sum(0)
    return ((work.painting.texture - goal).abs() * poor * (quality > 0))[SHELL].mean()


def _reference_terms(work: PaintedAtlas, car: PainterCar, pair: Pair) -> dict[str, Tensor]:
    reference = {name: values.float() for name, values in car.reference.items()}
    exists, unseen = work.surface.exists, ramp(work.seen.quality.amax(0), 0.2, 0.05)
    weight = exists * (1 + OUTLINED_WEIGHT * reference.get("outlined", 0.0))
    odds = reference["parts"] * (1 + 4 * (torch.arange(len(Part)) == Part.PLATE)).view(-1, 1, 1)
    surprise = (odds * (reference["parts"].clamp_min(1e-6).log() - work.painting.seen_parts.log_softmax(0))).sum(0)
    step = work.painting.texture[SHELL].diff(dim=0)[0].abs()  # the sides meet along the atlas's edges
    return {
        "smear": _smear(work),
        "seam": torch.cat([step[:, 0], step[..., 0], step[..., -1]], 1).mean(),
        "invented": ((work.draft.invented - pair.curve(reference["texture"])).abs() * exists).mean(),
        "parts": (surprise * weight).mean(),
        "paint": F.l1_loss(work.draft.paint, pair.curve(reference["paint"].view(3, 1, 1)).flatten()),
        "unseen": (work.painting.departure * unseen)[SHELL].mean(),
    }


class PainterObjective:
    """`model` holds the painter that is trained, and the archetypes."""

    def __init__(
        self, config: TrainConfig, model: Model, draw: Callable[[], PainterCar], held_out: Sequence[PainterCar]
    ) -> None:
        self.config, self.model, self.draw, self.held_out = config, model, draw, held_out
        self.lpips = Lpips(stages=4)

    def _terms(self, critic: nn.Module, car: PainterCar, views: int) -> tuple[dict[str, Tensor], Comparison]:
        pair = draw_pair(car, views)
        work = paint(self.model, Surface.of(car.shape), pair.inputs, pair.features)
        comparison = _compare(work, pair)
        with autocast():
            drawn, real = (self.lpips.features(image[None]) for image in (comparison.drawn, comparison.real))
            adversarial, critical = critic(drawn, real, comparison.judged)
            terms = {"lpips": self.lpips.distance(drawn, real)[0], "adversarial": adversarial, "critic": critical}
        terms["l1"] = F.l1_loss(comparison.drawn, comparison.real)
        return terms | _reference_terms(work, car, pair), comparison

    def losses(self, module: nn.Module, batch: int, progress: float) -> dict[str, Tensor]:
        critic = module.get_submodule("critic")
        each = [self._terms(critic, self.draw(), draw_view_count(self.config))[0] for _ in range(batch)]
        return {name: weight * torch.stack([terms[name] for terms in each]).mean() for name, weight in WEIGHTS.items()}

    def report(self, module: nn.Module) -> tuple[dict[str, float], Tensor]:
        scores, tiles = defaultdict(list), []
        for number, car in enumerate(self.held_out):
            with seeded("report", number):
                terms, comparison = self._terms(module.get_submodule("critic"), car, views=1)
            tiles.append(resize(torch.cat([comparison.real, comparison.drawn], 1), 2 * PATCH[0], 4 * PATCH[1]))
            for name in ("l1", "lpips", "parts"):
                scores[name].append(float(terms[name]))
        return {name: sum(values) / len(values) for name, values in scores.items()}, make_grid(tiles, nrow=6)
