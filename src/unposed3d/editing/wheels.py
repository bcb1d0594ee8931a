"""Spinning and steering a vehicle's wheels."""

from __future__ import annotations

import math

from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.geometry import Splats
from unposed3d.geometry.transform import Similarity
from unposed3d.runtime.errors import InputError


def turn_wheels(vehicle: Vehicle, spin: float = 0.0, steer: float = 0.0, distance: float = 0.0) -> Splats:
    """The vehicle's splats, in their usual order, with the wheels turned. Fast enough for every frame.

    Args:
        vehicle: one with `wheels`.
        spin: radians that every wheel rolls forwards.
        steer: radians that the front wheels point to the left.
        distance: metres driven, which each wheel rolls on top of `spin`.
    """
    vehicle.body_for("turning the wheels")
    if not math.isfinite(spin + steer + distance):
        raise InputError("spin, steer and distance must be finite numbers")
    splats = vehicle.splats.map(Tensor.clone)
    for wheel, members in zip(vehicle.wheels, vehicle.wheel_splats, strict=True):
        turn = Similarity.turn("z", steer * wheel.steers) @ Similarity.turn("y", spin + distance / wheel.radius)
        to_car = Similarity.shift(*wheel.centre)
        turned = (to_car @ turn @ to_car.inverse()).splats(splats[members])
        splats.means[members], splats.wxyz[members], splats.sh[members] = turned.means, turned.wxyz, turned.sh
    return splats
