"""Upright 3D boxes in a scene's world, where z is up."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from unposed3d.geometry import rigid_matrix
from unposed3d.geometry.boxes import UNIT_CORNERS, moved


@dataclass(frozen=True)
class Box:
    position: tuple[float, float, float]  # the centre of its footprint
    size: tuple[float, float, float]  # length, width, height
    heading: float  # degrees from the x axis towards the y axis

    def __post_init__(self) -> None:
        for name in ("position", "size"):
            object.__setattr__(self, name, tuple(map(float, getattr(self, name))))

    @staticmethod
    def at_pose(pose: Tensor, size: tuple[float, float, float]) -> Box:
        x, y, z = pose[:3, 3].tolist()
        return Box((x, y, z), size, math.degrees(math.atan2(pose[1, 0], pose[0, 0])))

    @cached_property
    def pose(self) -> Tensor:
        """[4, 4], from the box's own vehicle frame to the world."""
        cos, sin = math.cos(math.radians(self.heading)), math.sin(math.radians(self.heading))
        return rigid_matrix(torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]), torch.tensor(self.position))

    @property
    def corners(self) -> Tensor:
        """[8, 3], the footprint's first."""
        return moved(UNIT_CORNERS * torch.tensor(self.size), self.pose)

    def grown(self, along: float, across: float, up: float = 0.0) -> Box:
        """With these metres added at each end, on each side and on top."""
        length, width, height = self.size
        return Box(self.position, (length + 2 * along, width + 2 * across, height + up), self.heading)

    def local(self, points: Tensor) -> Tensor:
        return (points - self.pose[:3, 3]) @ self.pose[:3, :3]

    def covers(self, points: Tensor) -> Tensor:
        """Which points [..., 3] lie over or under the footprint."""
        return (self.local(points)[..., :2].abs() <= torch.tensor(self.size[:2]) / 2).all(-1)

    def contains(self, points: Tensor, above: float = 0.0) -> Tensor:
        """Which points [..., 3] lie inside, and at least `above` over the footprint."""
        height = points[..., 2] - self.position[2]
        return self.covers(points) & (height >= above) & (height <= self.size[2])

    def crossing(self, origin: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
        """How far along unit `rays` [..., 3] they enter and leave. One that misses leaves before it enters."""
        bounds = UNIT_CORNERS[[2, 4]] * torch.tensor(self.size) - self.local(origin)
        slowness = (rays @ self.pose[:3, :3] + 1e-12).reciprocal()
        first, second = bounds[0] * slowness, bounds[1] * slowness
        return torch.minimum(first, second).amax(-1).clamp_min(0), torch.maximum(first, second).amin(-1)

    def overlaps(self, other: Box) -> bool:
        """Whether the footprints do."""
        if 2 * math.dist(self.position[:2], other.position[:2]) > sum(self.size[:2] + other.size[:2]):
            return False
        axes = torch.cat([self.pose[:2, :2], other.pose[:2, :2]], 1)
        ours, theirs = (box.corners[:4, :2] @ axes for box in (self, other))
        return bool(((ours.amin(0) < theirs.amax(0)) & (theirs.amin(0) < ours.amax(0))).all())
