"""A car's wheels as solids: where each one is, and which points turn with it."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from unposed3d.body.shape import Shape


@dataclass(frozen=True)
class Wheel:
    name: str
    centre: tuple[float, float, float]  # on the axle, in the middle of the tyre's width
    radius: float
    width: float

    @property
    def steers(self) -> bool:
        return self.name.startswith("front")

    def holds(self, points: Tensor) -> Tensor:
        """Which `points` [..., 3] are the wheel's. The shell is cut away around it, so nothing else lies here."""
        x, y, z = (points - torch.tensor(self.centre)).unbind(-1)
        outwards = y if self.centre[1] > 0 else -y
        return (torch.hypot(x, z) <= self.radius) & (outwards >= -self.width / 2)


def wheels_of(shape: Shape) -> tuple[Wheel, ...]:
    return tuple(
        Wheel(f"{axle}_{side}", (x, sign * (outer - width / 2), radius), radius, width)
        for axle, (x, outer, radius, width) in zip(("front", "rear"), shape.wheels.tolist(), strict=True)
        for side, sign in (("left", 1), ("right", -1))
    )
