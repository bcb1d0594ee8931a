"""The light around a car: a panorama, blurred ahead of time for each roughness, and a sun."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry.images import LUMA, pixel_centres

ROUGHNESSES = (0.25, 0.4, 0.6, 1.0)  # of the blurred panoramas; the last one is also what matte surfaces gather
BLURRED_SIZE = (48, 24)
UPRIGHT_SHARE = 0.7  # of what a picture shows of a car; the rest faces up


def panorama_directions(width: int, height: int) -> Tensor:
    """Unit vectors [H, W, 3] of a panorama's pixels. As in Blender, z is up and its middle lies along x."""
    across, down = (pixel_centres(width, height) / torch.tensor([width, height]) - 0.5).unbind(-1)
    azimuth, elevation = -math.tau * across, -math.pi * down
    return torch.stack([elevation.cos() * azimuth.cos(), elevation.cos() * azimuth.sin(), elevation.sin()], -1)


def lobe_width(roughness: Tensor | float) -> Tensor | float:
    """1 - cos of the angle from the mirror direction at which a rough surface's reflection has fallen by e."""
    return 2 * roughness**4


@dataclass(frozen=True, eq=False)
class Light:
    """Linear RGB, in which 1 is a picture's white. Directions are unit vectors [N, 3] in the car's frame."""

    panorama: Tensor = field(repr=False)  # [3, H, W]
    blurred: Tensor = field(repr=False)  # [3, len(ROUGHNESSES), h, w]
    sun: Tensor  # [3], the direction of a sun that the panorama lacks
    sunlight: Tensor  # [3], what that sun adds to a white surface that faces it
    turn: Tensor = field(default_factory=lambda: torch.eye(3), repr=False)  # from the car's axes to the panorama's

    @staticmethod
    def of(panorama: Tensor, sun: Tensor | None = None, sunlight: Tensor | None = None) -> Light:
        small = F.adaptive_avg_pool2d(panorama, BLURRED_SIZE[::-1]).flatten(1)
        directions = panorama_directions(*BLURRED_SIZE).flatten(0, 1)
        cosines, areas = directions @ directions.T, directions[:, :2].norm(dim=1, keepdim=True)
        lobes = [((cosines - 1) / lobe_width(roughness)).clamp_min_(-30).exp_() for roughness in ROUGHNESSES[:-1]]
        levels = [(small * areas.T) @ lobe / (areas.T @ lobe) for lobe in (*lobes, cosines.clamp_min(0))]
        blurred = torch.stack(levels, 1).unflatten(-1, BLURRED_SIZE[::-1])
        if sun is None or sunlight is None:
            sun, sunlight = torch.tensor([0, 0, 1.0]), torch.zeros(3)
        return Light(panorama, blurred, F.normalize(sun, dim=0), sunlight)

    @property
    def level(self) -> Tensor:
        """RGB [3] of a white car, averaged over the sides that it may be seen from."""
        around = panorama_directions(16, 1)[0]
        return torch.lerp(self.matte(torch.tensor([[0, 0, 1.0]]))[0], self.matte(around).mean(0), UPRIGHT_SHARE)

    def exposed(self, exposure: float = 1.0) -> Light:
        """As bright as a camera would make it, times `exposure`."""
        gain = exposure / (self.level @ torch.tensor(LUMA))
        return replace(self, panorama=gain * self.panorama, blurred=gain * self.blurred, sunlight=gain * self.sunlight)

    def for_car(self, rotation: Tensor) -> Light:
        """The same light on a car that stands turned by `rotation` [3, 3]."""
        return replace(self, sun=self.sun @ rotation, turn=self.turn @ rotation)

    def mirrored(self, directions: Tensor) -> Tensor:
        """RGB [N, 3] of the panorama."""
        return _read(self.panorama, self._places(directions))

    def scattered(self, directions: Tensor, roughness: Tensor) -> Tensor:
        """RGB [N, 3] of the panorama, as a surface of `roughness` [N, 1] reflects it."""
        level = torch.zeros_like(roughness)
        for low, high in pairwise(ROUGHNESSES):
            level += ((roughness - low) / (high - low)).clamp(0, 1)
        return _read(self.blurred, torch.cat([self._places(directions), (2 * level + 1) / len(ROUGHNESSES) - 1], 1))

    def matte(self, normals: Tensor) -> Tensor:
        """RGB [N, 3] of a white surface, with the sun."""
        sky = _read(self.blurred[:, -1], self._places(normals))
        return torch.addr(sky, (normals @ self.sun).clamp_min(0), self.sunlight)

    def _places(self, directions: Tensor) -> Tensor:
        x, y, z = self.turn @ directions.T
        return torch.stack([torch.atan2(y, x) / -math.pi, z.clamp(-1, 1).asin() * (-2 / math.pi)], 1)


def _read(volume: Tensor, places: Tensor) -> Tensor:
    grid = places.view(*[1] * (volume.ndim - 1), *places.shape)
    return F.grid_sample(volume[None], grid, padding_mode="border", align_corners=False).view(3, -1).T.contiguous()
