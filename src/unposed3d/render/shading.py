"""The one shading model: a matte or metal base under a clear coat, on a car that stands on the plane z = 0."""

from __future__ import annotations

from dataclasses import dataclass, fields

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry.color import to_linear, to_srgb
from unposed3d.geometry.images import ramp
from unposed3d.render.light import Light, lobe_width

HEAD_ON = 0.045  # the share that lacquer, plastic and glass reflect when seen squarely
LEAST_FACING = 0.22  # the cosine at which Fresnel stops rising: splats reach past the outline, where it would glare
COAT_ROUGHNESS = 0.13  # as the sun's glint shows it
OWN_SHADOW, SHADOW_REACH = 0.8, 0.7  # the light that the ground loses beside a car, and metres over which that fades
GAIN, TOE, KNEE = 1.3, 0.025, 0.6  # a camera deepens the light under its toe, and compresses that over its knee


@dataclass(frozen=True, eq=False)
class Surfels:
    """What the light meets at N splats or pixels. Shares are [N, 1], from 0 to 1."""

    base_color: Tensor  # [N, 3], linear
    normals: Tensor  # [N, 3]
    roughness: Tensor  # of the base
    metal: Tensor
    coat: Tensor
    occlusion: Tensor  # the share of the light that gets into a gap or a grille
    transmission: Tensor  # the share that comes from behind
    emission: Tensor  # [N, 3], linear

    @property
    def channels(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in fields(self)]

    def __getitem__(self, indices: Tensor) -> Surfels:
        return Surfels(*(channel.index_select(0, indices) for channel in self.channels))


def shade(surfels: Surfels, sight: Tensor, heights: Tensor, light: Light) -> tuple[Tensor, Tensor]:
    """The light [N, 3] that leaves against the unit rays `sight` [N, 3], and the share [N, 1] let through.

    `heights` [N, 1] are metres above the ground.
    """
    normals = F.normalize(surfels.normals, dim=1)
    facing = -(normals * sight) @ torch.ones(3, 1)
    mirror = F.normalize(torch.addcmul(sight, 2 * facing.clamp_min(LEAST_FACING), normals), dim=1)
    grazing = (1 - facing.clamp(LEAST_FACING, 1)) ** 5
    coated = surfels.coat * (HEAD_ON + (1 - HEAD_ON) * grazing)
    bare = (1 - surfels.coat) * (HEAD_ON + (1 - surfels.roughness) ** 2 * grazing)

    # A ray that goes down meets the car's own shadow.
    fall = (-mirror[:, 2:]).clamp_min(1e-3)
    unshadowed = 1 - OWN_SHADOW * (-(heights.clamp_min(0.02) * (1 - fall) / fall / SHADOW_REACH).clamp_max(20)).exp()
    low_down = 1 - 0.45 * ramp(heights, 0.75, 0.0) * ramp(normals[:, 2:], 0.9, 0.0)

    towards_sun = mirror @ light.sun[:, None]
    sharp = light.mirrored(mirror) * unshadowed + _glint(towards_sun, COAT_ROUGHNESS) * light.sunlight
    broad = light.scattered(mirror, surfels.roughness) * low_down
    broad = broad + _glint(towards_sun, surfels.roughness.clamp_min(COAT_ROUGHNESS)) * light.sunlight
    base = surfels.base_color * torch.lerp(light.matte(normals) * low_down, broad, surfels.metal) + bare * broad
    return torch.lerp(base, sharp, coated) * surfels.occlusion + surfels.emission, surfels.transmission * (1 - coated)


def _glint(cosine: Tensor, roughness: Tensor | float) -> Tensor:
    """The sun as a surface mirrors it, with GGX's long tail, and as much light in all at any roughness."""
    width = lobe_width(roughness)
    return 0.5 / width / (1 + (1 - cosine) / width).square()


def developed(linear: Tensor) -> Tensor:
    """A picture's values, from 0 to 1, for amounts of light."""
    linear = GAIN * linear.clamp_min(0)
    linear = linear.square() / (linear + TOE)
    excess = (linear - KNEE).clamp_min(0)
    return to_srgb(linear.clamp_max(KNEE) + (1 - KNEE) * excess / (excess + 1 - KNEE))


def undeveloped(values: Tensor) -> Tensor:
    """The inverse of `developed`, for values under 1."""
    linear = to_linear(values)
    excess = (linear - KNEE).clamp_min(0)
    linear = linear.clamp_max(KNEE) + (1 - KNEE) * excess / (1 - KNEE - excess)
    return (linear + (linear * (linear + 4 * TOE)).sqrt()) / (2 * GAIN)
