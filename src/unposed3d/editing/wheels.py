"""Spinning and steering a vehicle's wheels."""

from __future__ import annotations

from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.geometry import Splats
from unposed3d.geometry.splats import SH_DC


def turn_wheels(vehicle: Vehicle, spin: float = 0.0, steer: float = 0.0, distance: float = 0.0) -> Splats:
    """The vehicle's splats, in their usual order, with the wheels turned. Fast enough for every frame.

    Args:
        vehicle: one with `wheels`.
        spin: radians that every wheel rolls forwards.
        steer: radians that the front wheels point to the left.
        distance: metres driven, which each wheel rolls on top of `spin`.
    """
    vehicle.body_for("turning the wheels")
    splats = vehicle.splats.map(Tensor.clone)
    for wheel, members, rim in zip(vehicle.wheels, vehicle.wheel_splats, vehicle.rims, strict=True):
        angle = spin + distance / wheel.radius
        turned = (wheel.pose(angle, steer) @ wheel.pose().inverse()).splats(splats[members])
        splats.means[members], splats.wxyz[members], splats.sh[members] = turned.means, turned.wxyz, turned.sh
        splats.sh[rim.splats, 0] += rim.spun(angle) / SH_DC
    return splats
