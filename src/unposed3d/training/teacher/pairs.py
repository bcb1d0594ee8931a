"""Batches of cars in the wrong light, with their scenes and how they should look."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry.images import luma
from unposed3d.scene.harmonizing.teacher_inputs import CAR_SIZE, SCENE_SIZE, chart
from unposed3d.training.teacher.sampling import cast, clouds, log_uniform, normal, sometimes, uniform
from unposed3d.training.teacher.skies import Skies
from unposed3d.training.teacher.streets import Film, Streets

MATCHING_SHARE = 0.2  # of cars that are left as they should be
PIVOT = 0.45  # the tone that a change of contrast keeps


@dataclass(frozen=True)
class Pairs:
    wrong: Tensor  # [B, 3, H, W]
    right: Tensor  # [B, 3, H, W]
    weight: Tensor  # [B, 1, H, W]
    scene: Tensor  # [B, 4, h, w]

    @staticmethod
    def join(batches: Sequence[Pairs]) -> Pairs:
        return Pairs(*(torch.cat(parts) for parts in zip(*(vars(batch).values() for batch in batches), strict=True)))

    def worn(self) -> Pairs:
        """Skewed a little; some mirrored, some blurred as if far away, and some partly hidden."""
        count, (x, y) = len(self.wrong), chart(CAR_SIZE)
        cars, weight = torch.cat([self.wrong, self.right], 1), self.weight
        soft = F.conv2d(torch.cat([cars * weight, weight], 1), torch.ones(7, 1, 3, 3), padding=1, groups=7)
        cars = torch.lerp(cars, soft[:, :6] / soft[:, 6:].clamp_min(1e-4), uniform(count, -0.5, 1).clamp_min(0))
        hidden = sometimes(count, 0.15) * (x * normal(count, 1) + y * uniform(count, 0, 1) > uniform(count, 0.2, 0.8))
        cars = torch.cat([cars, weight * (1 - hidden)], 1)

        # A car that is cut off fills its thumbnail with what is left of it.
        zoom = 1 - sometimes(count, 0.25) * torch.rand(count, 2, 1, 1) * torch.tensor([0.5, 0.25]).view(2, 1, 1)
        zoom = zoom * (1 - 0.1 * torch.rand(count, 2, 1, 1))
        side = torch.cat([2 * sometimes(count, 0.5) - 1, -torch.ones(count, 1, 1, 1)], 1)
        flip = torch.cat([2 * sometimes(count, 0.5) - 1, torch.ones(count, 1, 1, 1)], 1)
        lean = normal(count, 0.06, 2) * chart(CAR_SIZE).flip(0)
        places = (chart(CAR_SIZE) * zoom * flip + side * (1 - zoom) + lean).permute(0, 2, 3, 1)
        wrong, right, weight = F.grid_sample(cars, places, padding_mode="border", align_corners=False).split(3, 1)
        return Pairs(wrong, right, weight, self.scene)


def _graded(colors: Tensor, gain: Tensor, power: Tensor) -> Tensor:
    return PIVOT * ((colors / PIVOT + 1e-3).log() * power + gain).exp()


def disturbed(colors: Tensor, normals: Tensor | None = None, matching: float = MATCHING_SHARE) -> Tensor:
    """Cars with another exposure, white balance, shading, contrast and haze."""
    count, (x, y) = len(colors), chart(CAR_SIZE)
    shading = x * normal(count, 0.1) + y * normal(count, 0.1) + 0.04 * clouds(count, (4, 3), CAR_SIZE)
    if normals is not None:
        shading = 0.6 * shading + (normals * normal(count, 0.12, 3)).sum(1, keepdim=True)
    gain = normal(count, 0.36) + cast(count, 0.085) + shading * uniform(count, 0, 1.8)
    flat = sometimes(count, 0.25) * uniform(count, 0.3, 1)  # as in a studio, whose light reaches everywhere
    contrast = sometimes(count, 0.3) * normal(count, 0.15) - 0.55 * flat
    changed = _graded(colors, gain + 0.15 * flat * y, contrast.exp())
    haze = flat * uniform(count, 0, 0.1)
    return torch.lerp((changed * (1 - haze) + haze).clamp(0, 1), colors, sometimes(count, matching))


def from_photos(cars: Tensor, scenes: Tensor) -> Pairs:
    """Real cars in their own scenes, as other cameras would have taken both."""
    count = len(cars)
    changed = sometimes(count, 0.8)
    shade = sometimes(count, 0.4) * uniform(count, 0, 0.9)  # darker, and bluer
    gain = changed * (normal(count, 0.15) + cast(count, 0.05) - shade * torch.tensor([1.1, 1, 0.88]).view(3, 1, 1))
    power, vividness = uniform(count, 0.9, 1.8) ** changed, log_uniform(count, 0.6, 1.2)

    def retaken(colors: Tensor) -> Tensor:
        return _graded(torch.lerp(luma(colors), colors, vividness).clamp_min(0), gain, power).clamp_max(1)

    right = retaken(cars[:, :3])
    return Pairs(disturbed(right), right, cars[:, 3:], torch.cat([retaken(scenes[:, :3]), scenes[:, 3:]], 1))


def _in_street(colors: Tensor, normals: Tensor, glass: Tensor, gloss: Tensor, weight: Tensor, skies: Skies) -> Pairs:
    """`wrong` is the car as it came."""
    count, (width, height) = len(colors), SCENE_SIZE
    streets = Streets.random(skies, count)
    film = Film.random(streets.metered)
    car = F.pad(F.adaptive_max_pool2d(weight, (height // 2, width // 2)), (width // 4,) * 2 + (height // 4,) * 2)
    x, y = chart(SCENE_SIZE)
    in_frame = (x > uniform(count, -3, -0.5)) & (x < uniform(count, 0.5, 3)) & (y < uniform(count, 0.4, 3))
    scene = torch.cat([film(streets.scene), (1 - car) * in_frame], 1)
    return Pairs(colors, film(streets.light(colors, normals, glass, gloss)), weight, scene)


def _either(pairs: Pairs, normals: Tensor | None, inserted: float) -> Pairs:
    """A share of cars come in the light that they were photographed in, and the rest in the street's, disturbed."""
    foreign = sometimes(len(pairs.wrong), inserted)
    own_light = torch.lerp(pairs.wrong, disturbed(pairs.wrong, normals), uniform(len(foreign), -0.6, 0.6).clamp_min(0))
    wrong = torch.lerp(disturbed(pairs.right, normals), own_light, foreign)
    return Pairs(wrong, pairs.right, pairs.weight, pairs.scene)


def from_moved_photos(cars: Tensor, skies: Skies, inserted: float = 0.25) -> Pairs:
    """Real cars in drawn streets. They keep their reflections, and are lit as if they were gently rounded."""
    x, y = chart(CAR_SIZE)
    normals = F.normalize(torch.stack([torch.ones_like(x), 0.4 * x, 0.7 - 0.2 * y]), dim=0).expand(
        len(cars), -1, -1, -1
    )
    matte = torch.zeros_like(cars[:, 3:])
    return _either(_in_street(cars[:, :3], normals, matte, matte, cars[:, 3:], skies), None, inserted)


def from_assets(drawn: Tensor, skies: Skies, inserted: float = 0.6) -> Pairs:
    """Studio-lit assets, some of them repainted, in drawn streets."""
    count = len(drawn)
    colors, normals, paint, glass, gloss, weight = drawn.split([3, 3, 1, 1, 1, 1], 1)
    other_hue = colors.take_along_dim(torch.rand(count, 3, 1, 1).argsort(1), 1)
    lamps = gloss - paint - glass
    colors = torch.lerp(colors, other_hue, sometimes(count, 0.4) * (1 - lamps))
    colors = (colors * (paint * (normal(count, 0.08) + cast(count, 0.015))).exp()).clamp(0, 1)
    return _either(_in_street(colors, normals, glass + lamps / 2, gloss, weight, skies), normals, inserted)
