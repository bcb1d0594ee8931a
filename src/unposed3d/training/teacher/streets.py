"""Rough streets in sun and shade, and cars lit by them. All colours here are linear until they are filmed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry.images import luma, ramp
from unposed3d.scene.harmonizing.teacher_inputs import SCENE_SIZE, chart
from unposed3d.training.teacher.sampling import cast, clouds, log_uniform, normal, sometimes, uniform
from unposed3d.training.teacher.skies import DOME_SIZE, Skies, directions, look_up, solid_angles

GAMMA, MID_GREY = 2.2, 0.18
ASPHALT, WALL = 0.15, 0.17  # median albedos
GLOSS = 0.045  # what paint and glass reflect head-on
IRRADIANCE_SIZE = (16, 8)
TO_CAMERA = F.normalize(torch.tensor([1, 0, 0.1]), dim=0).view(3, 1, 1)
SIDEWAYS = torch.tensor([0.0, 1, 0]).view(3, 1, 1)


@cache
def _diffusion() -> Tensor:
    """The matrix from a panorama's pixels to those of its irradiance."""
    cosines = directions(DOME_SIZE).flatten(1).T @ directions(IRRADIANCE_SIZE).flatten(1)
    return cosines.clamp_min(0) * solid_angles(DOME_SIZE).view(-1, 1)


def _materials(count: int, cells: tuple[int, int], size: tuple[int, int]) -> Tensor:
    """Albedos of walls, hedges and parked cars."""
    leafy = ramp(clouds(count, (4, 2), size) + normal(count, 1), 0.4, 0.8)
    colors = (
        normal(count, 0.4)
        + cast(count, 0.15)
        + 0.7 * clouds(count, cells, size)
        + 0.1 * torch.tensor([1, 0, -1]).view(3, 1, 1)
    )
    return (WALL * (colors + leafy * torch.tensor([-0.9, -0.5, -1.3]).view(3, 1, 1)).exp()).clamp_max(0.85)


@dataclass(frozen=True)
class Streets:
    skies: Skies
    surroundings: Tensor  # [B, 3, H, W], the panorama at the car
    irradiance: Tensor  # [B, 3, h, w], what it makes a white surface show, for each way that it can face
    sunlit: Tensor  # [B, 1, 1, 1], the share of the sun that reaches the car
    scene: Tensor  # [B, 3, H, W], laid out as a scene thumbnail
    metered: Tensor  # [B, 1, 1, 1], the light that a camera exposes for

    @staticmethod
    def random(skies: Skies, count: int) -> Streets:
        skies, (x, y) = skies.draw(count), chart(SCENE_SIZE)
        sun = skies.sun_on_ground
        sun_patches = ramp(clouds(count, (3, 4), SCENE_SIZE) + normal(count, 2.0), -0.15, 0.15)
        sunlit = sun_patches[..., 14:19, 9:23].mean((2, 3), keepdim=True)  # around the car's wheels
        sunlit = (sunlit + normal(count, 0.15)).clamp(0, 1)
        asphalt = ASPHALT * (normal(count, 0.33) + cast(count, 0.04)).exp()

        up = directions(DOME_SIZE)[2]
        skyline = uniform(count, 0, 0.75) + 0.2 * clouds(count, (6, 1), DOME_SIZE)
        sun_on_walls = skies.suns * 0.5 * ramp(clouds(count, (4, 1), DOME_SIZE), 0, 0.5)
        walls = _materials(count, (10, 4), DOME_SIZE) * (0.5 * (1 - sun) + 0.1 * sun + sun_on_walls)
        above = torch.lerp(walls, skies.domes, ramp(up - skyline, -0.05, 0.05))
        skylight = (above * up.clamp_min(0) * solid_angles(DOME_SIZE)).sum((2, 3), keepdim=True)
        surroundings = above.where(up > 0, asphalt * (skylight + sun * (0.15 + 0.6 * sunlit)))

        # A real car has its own shadow, and an inserted one may not have it yet.
        reach = ((x - normal(count, 0.2)) / 0.6).square() + ((y - 0.42 - normal(count, 0.06)) / 0.2).square()
        shadowed = sometimes(count, 0.6)
        under = shadowed * (-(x / 0.5).pow(4) - ((y - 0.42) / 0.12).square()).exp()
        light = skylight * (1 - 0.9 * under) + sun * sun_patches * (1 - shadowed * (reach < 1))
        verge = ramp(clouds(count, (4, 4), SCENE_SIZE) + x.abs() + normal(count, 0.6), 1.5, 1.7)
        road = asphalt * (0.12 * clouds(count, (12, 12), SCENE_SIZE)).exp()
        materials = _materials(count, (12, 8), SCENE_SIZE)
        ground = torch.lerp(road, materials, verge) * light

        far_sun = ramp(clouds(count, (4, 3), SCENE_SIZE) + 2 * sunlit - 1.3 + normal(count, 0.8), -0.2, 0.2)
        # Walls behind the car face the camera, more or less, so they tell how its near side is lit.
        wall_normals = F.normalize(TO_CAMERA + clouds(count, (5, 1), (SCENE_SIZE[0], 1)) * SIDEWAYS, dim=1)
        irradiance = (surroundings.flatten(2) @ _diffusion()).unflatten(2, IRRADIANCE_SIZE[::-1])
        wall_sun = 0.1 + 0.9 * (wall_normals * skies.sun_directions).sum(1, keepdim=True).clamp_min(0)
        behind = materials * (look_up(irradiance, wall_normals) + skies.suns * wall_sun * far_sun)
        distance = F.interpolate(skies.domes[..., 5:8, :5], SCENE_SIZE[::-1], mode="bilinear")
        behind = behind.where(y > normal(count, 0.35) - 0.9 + 0.3 * clouds(count, (4, 1), SCENE_SIZE), distance)
        scene = ground.where(y > uniform(count, -0.4, 0.25) + 0.2 * clouds(count, (4, 1), SCENE_SIZE), behind)
        metered = torch.lerp(luma(skylight + sun * sunlit).log(), luma(skylight + sun).log(), uniform(count, 0.2, 1))
        return Streets(skies, surroundings, irradiance, sunlit, scene, metered.exp())

    def light(self, colors: Tensor, normals: Tensor, glass: Tensor, gloss: Tensor) -> Tensor:
        """Cars [B, 3, H, W] that show `colors` under even light, as they look here."""
        count = len(colors)
        facing = (normals * TO_CAMERA).sum(1, keepdim=True).clamp(0.15, 1)
        mirror = gloss * (GLOSS + 0.6 * (1 - facing) ** 5) * (1 + 0.3 * glass)
        linear = colors**GAMMA
        albedo = torch.maximum(linear - 0.8 * mirror, 0.3 * linear)
        albedo = albedo * (1 - glass * uniform(count, 0.75, 0.97))  # a studio shines through windows; a street hardly

        sun = ((normals * self.skies.sun_directions).sum(1, keepdim=True).clamp_min(0) * self.sunlit) * self.skies.suns
        low = ramp(chart((colors.shape[3], colors.shape[2]))[1], -0.1, 1)
        diffuse = albedo * (look_up(self.irradiance, normals) + sun) * (1 - uniform(count, 0.25, 0.7) * low)
        return diffuse + log_uniform(count, 0.8, 1.8) * mirror * look_up(
            self.surroundings, 2 * facing * normals - TO_CAMERA
        )


@dataclass(frozen=True)
class Film:
    """A camera's exposure, white balance and response, from a phone's gentle curve to a near-linear sensor's."""

    gain: Tensor
    power: Tensor
    shoulder: Tensor  # 0 clips highlights, and 1 rolls them off

    @staticmethod
    def random(metered: Tensor) -> Film:
        count = len(metered)
        gain = 1.35 * (normal(count, 0.4) + cast(count, 0.08)).exp() / metered
        return Film(gain, uniform(count, 0.45, 0.9), uniform(count, -0.5, 1).clamp_min(0))

    def __call__(self, light: Tensor) -> Tensor:
        values = MID_GREY ** (1 / GAMMA) * ((light * self.gain / MID_GREY + 1e-5).log() * self.power).exp()
        rolled = values.clamp_max(0.6) + 0.4 * ((values - 0.6).clamp_min(0) / 0.4).tanh()
        return torch.lerp(values.clamp_max(1), rolled, self.shoulder)
