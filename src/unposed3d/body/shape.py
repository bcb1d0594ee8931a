"""The geometry of a car as one vector. Every point of the surface is a linear function of it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from unposed3d.body import grid

SHELL_ROWS, SHELL_COLUMNS = 36, 56  # roof to floor, nose to tail
SHELL_VALUES = SHELL_ROWS * SHELL_COLUMNS * 3
SHAPE_VALUES = SHELL_VALUES + 2 * 4 + 2 * 3
SHOULDER = 0.1  # how far a tyre's edge is rounded, as a share of its radius


@dataclass(frozen=True)
class Shape:
    """The left half of a car, in the vehicle frame. The right half is its mirror image."""

    vector: Tensor  # [..., SHAPE_VALUES], metres

    @staticmethod
    def from_pieces(shell: Tensor, wheels: Tensor, mirror: Tensor) -> Shape:
        return Shape(torch.cat([shell.flatten(-3), wheels.flatten(-2), mirror.flatten(-2)], -1))

    @property
    def shell(self) -> Tensor:
        """Control points of the body [..., rows, columns, 3]."""
        return self.vector[..., :SHELL_VALUES].unflatten(-1, (SHELL_ROWS, SHELL_COLUMNS, 3))

    @property
    def wheels(self) -> Tensor:
        """Front and rear [..., 2, 4]: x of the axle, y of the outer face, radius, tyre width."""
        return self.vector[..., SHELL_VALUES:-6].unflatten(-1, (2, 4))

    @property
    def hubs(self) -> Tensor:
        """The centre of each wheel's outer face [..., 2, 3]. Its height is the wheel's radius."""
        return self.wheels[..., :3]

    @property
    def mirror(self) -> Tensor:
        """The wing mirror [..., 2, 3]: its centre and half-extents."""
        return self.vector[..., -6:].unflatten(-1, (2, 3))

    @property
    def bounds(self) -> tuple[Tensor, Tensor]:
        """The least and greatest x, y and z [..., 3] of the body, without wheels or mirrors."""
        points = grid.resample(self.shell, SHELL_ROWS, 2 * SHELL_COLUMNS).flatten(-3, -2)
        return points.amin(-2), points.amax(-2)

    @property
    def size(self) -> Tensor:
        """Length, width and height [..., 3]."""
        low, high = self.bounds
        return torch.stack([high[..., 0] - low[..., 0], 2 * high[..., 1], high[..., 2]], -1)

    def stretched(self, factors: Tensor) -> Shape:
        """Scaled along each axis. Wheels stay round and on the ground."""
        wheels = self.wheels * factors[[0, 1, 2, 1]]
        return Shape.from_pieces(self.shell * factors, wheels, self.mirror * factors)

    def advanced(self, distance: Tensor | float) -> Shape:
        """Moved forwards along x."""
        moved = Shape(self.vector.clone())
        for x in (moved.shell[..., 0], moved.wheels[..., 0], moved.mirror[..., 0, 0]):
            x += distance
        return moved

    def with_smaller_wheels(self, metres: float) -> Shape:
        """With each radius less by `metres`."""
        return Shape.from_pieces(self.shell, self.wheels - torch.tensor([0, 0, metres, 0]), self.mirror)

    def with_wheels_covered(self) -> Shape:
        """With any wheel that would break through the wing above it made smaller."""
        covered = Shape(self.vector.clone())
        x, y, z = self.shell.flatten(0, 1).T
        for wheel in covered.wheels:
            above = ((x - wheel[0]).abs() < 0.15) & (y > wheel[1] - wheel[3])
            if above.any():
                wheel[2] = (z[above].max() / 2 - 0.02).clamp(0.8 * wheel[2], wheel[2])
        return covered

    def tyre_rings(self, count: int) -> Tensor:
        """[..., 2 wheels, 4, count, 3]: circles on the outer wall, the tread's edges and the inner wall."""
        angle = torch.arange(count) * 2 * math.pi / count
        radius, width = self.wheels[..., 2, None, None], self.wheels[..., 3, None, None]
        reach = radius * torch.tensor([1 - SHOULDER, 1, 1, 1 - SHOULDER])[:, None]
        inward = width * torch.tensor([0, 0, 1, 1])[:, None]
        inward = inward + radius * torch.tensor([0, SHOULDER, -SHOULDER, 0])[:, None]
        offsets = torch.broadcast_tensors(reach * angle.cos(), -inward, reach * angle.sin())
        return self.hubs[..., None, None, :] + torch.stack(offsets, -1)

    def mirror_grid(self, rows: int, columns: int) -> Tensor:
        """[..., rows, columns, 3]: a rounded box, in rings from its tip to the door."""
        latitude = (torch.arange(rows)[:, None] + 0.5) * math.pi / rows
        longitude = (torch.arange(columns) + 0.5) * 2 * math.pi / columns
        sphere = torch.stack(
            torch.broadcast_tensors(latitude.sin() * longitude.sin(), latitude.cos(), latitude.sin() * longitude.cos()),
            -1,
        )
        rounded_box = sphere / torch.linalg.vector_norm(sphere, 3, dim=-1, keepdim=True)
        return self.mirror[..., None, None, 0, :] + self.mirror[..., None, None, 1, :] * rounded_box
