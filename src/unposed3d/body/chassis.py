"""A car's wheels as solids: where each one is, and which points turn with it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from unposed3d.body.shape import Shape
from unposed3d.geometry.transform import Similarity
from unposed3d.runtime.errors import InputError

MAX_STEER = math.pi / 2


@dataclass(frozen=True)
class Wheel:
    name: str
    centre: tuple[float, float, float]  # on the axle, in the middle of the tyre's width
    radius: float
    width: float

    @property
    def steers(self) -> bool:
        return self.name.startswith("front")

    def pose(self, spin: float = 0.0, steer: float = 0.0) -> Similarity:
        """From the wheel's own frame to the car's, once it has rolled forwards and steered left by these radians."""
        if not (math.isfinite(spin) and abs(steer) <= MAX_STEER):
            raise InputError("wheels spin by a finite angle, and steer by at most a quarter turn")
        return Similarity.shift(*self.centre) @ Similarity.turn("z", steer * self.steers) @ Similarity.turn("y", spin)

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
