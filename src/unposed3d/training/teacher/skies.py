"""HDR panoramas, each split into a sun and the rest of its sky. z is up, and x points at the camera."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry.images import luma
from unposed3d.scene.harmonizing.teacher_inputs import chart

DOME_SIZE = (32, 16)
SUN_CONTRAST = 25  # times the sky's median: what is brighter is sun
SUNNY_WEIGHT = 5.0  # how much more often a sky is drawn if all its light is the sun's


def directions(size: tuple[int, int]) -> Tensor:
    """Unit vectors [3, H, W] of a panorama's pixels."""
    x, y = chart(size)
    azimuth, elevation = math.pi * x, -math.pi / 2 * y
    return torch.stack([elevation.cos() * azimuth.cos(), elevation.cos() * azimuth.sin(), elevation.sin()])


def solid_angles(size: tuple[int, int]) -> Tensor:
    """Of a panorama's pixels [H, W], over π, so that a dome of 1 lights a white surface to 1."""
    level = directions(size)[:2].norm(dim=0)
    return 4 * level / level.sum()


def look_up(domes: Tensor, towards: Tensor) -> Tensor:
    """What panoramas [B, 3, h, w] show in the unit directions [B, 3, H, W]."""
    x, y, z = towards.unbind(1)
    places = torch.stack([torch.atan2(y, x) / math.pi, z.clamp(-1, 1).asin() * (-2 / math.pi)], -1)
    return F.grid_sample(domes, places, padding_mode="border", align_corners=False)


def _split(panorama: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    size = panorama.shape[2], panorama.shape[1]
    towards, angles, brightness = directions(size), solid_angles(size), luma(panorama)[0]
    dome = panorama * (SUN_CONTRAST * brightness[towards[2] > 0].median() / brightness.clamp_min(1e-9)).clamp_max(1)
    sun = (panorama - dome) * angles
    on_ground = (panorama * angles * towards[2].clamp_min(0)).sum((1, 2), keepdim=True)
    pull = (towards * sun.sum(0)).sum((1, 2), keepdim=True) / sun.sum().clamp_min(1e-9)  # short for scattered lamps
    small = F.adaptive_avg_pool2d(dome, DOME_SIZE[::-1])
    return small / on_ground, pull.norm() * sun.sum((1, 2), keepdim=True) / on_ground, F.normalize(pull, dim=0)


@dataclass(frozen=True)
class Skies:
    """Exposed and white-balanced so that open, level, white ground shows 1."""

    domes: Tensor  # [B, 3, H, W]
    suns: Tensor  # [B, 3, 1, 1], what a white surface that faces the sun gains
    sun_directions: Tensor  # [B, 3, 1, 1]

    @staticmethod
    def of(panoramas: Sequence[Tensor]) -> Skies:
        return Skies(*(torch.stack(pieces) for pieces in zip(*map(_split, panoramas), strict=True)))

    @property
    def sun_on_ground(self) -> Tensor:
        return self.suns * self.sun_directions[:, 2:].clamp_min(0)

    def draw(self, count: int) -> Skies:
        """Random ones, each turned to a random side."""
        picks = torch.multinomial(1 + SUNNY_WEIGHT * luma(self.sun_on_ground).flatten(), count, replacement=True)
        width = DOME_SIZE[0]
        steps = torch.randint(width, (count, 1, 1, 1))
        domes = self.domes[picks].take_along_dim((torch.arange(width) - steps) % width, -1)
        (x, y, z), turn = self.sun_directions[picks].split(1, 1), steps * 2 * math.pi / width
        turned = torch.cat([x * turn.cos() - y * turn.sin(), x * turn.sin() + y * turn.cos(), z], 1)
        return Skies(domes, self.suns[picks], turned)
