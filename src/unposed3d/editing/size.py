"""Stretching a vehicle to a length, width and height, while its wheels and their arches stay round."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import roma
import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.asset import Body, Vehicle
from unposed3d.body import Shape
from unposed3d.body.splatting import normals_of
from unposed3d.geometry import Splats
from unposed3d.runtime.errors import InputError

MOST_CHANGE = 2.0
ARCH_REACH = 1.2  # in wheel radii: the region around an axle that keeps its shape
FAR = 100.0  # metres
NUDGE = 0.01  # metres, over which a stretch's slope is measured


@dataclass(frozen=True)
class Stretch:
    """A piecewise linear map of each axis, as rows of (before, after) knots."""

    knots: Sequence[np.ndarray]

    def __call__(self, points: Tensor) -> Tensor:
        axes = [np.interp(points[..., axis], *knots.T) for axis, knots in enumerate(self.knots)]
        return torch.from_numpy(np.stack(axes, -1)).float()

    def slopes(self, points: Tensor) -> Tensor:
        return (self(points + NUDGE) - self(points - NUDGE)) / (2 * NUDGE)


def resize(vehicle: Vehicle, size: Sequence[float]) -> Vehicle:
    """The vehicle with this length, width and height in metres, and without its preview."""
    old = (vehicle.length, vehicle.width, vehicle.height)
    if len(size) != len(old):
        raise InputError("a size is three numbers: length, width and height")
    for name, before, after in zip(("length", "width", "height"), old, size, strict=True):
        low, high = before / MOST_CHANGE, before * MOST_CHANGE
        if not low <= after <= high:
            raise InputError(f"this car's {name} can become {low:.2f} to {high:.2f} m, not {after:g}")
    length, width, height = map(float, size)
    even = replace(vehicle.with_length(length), preview=None)
    if np.allclose((even.width, even.height), (width, height), rtol=1e-6):
        return even
    stretch = _stretch(even, width / even.width, height / even.height)
    body = even.body and _stretched_body(even.body, even.splats, stretch)
    return replace(even, splats=_stretched_splats(even.splats, stretch), width=width, height=height, body=body)


def _stretch(vehicle: Vehicle, wider: float, taller: float) -> Stretch:
    """Wheels grow with the height, for as long as that leaves the overhangs half their length."""
    half, wheel_factor, arches = vehicle.length / 2, taller, []
    for wheel in vehicle.wheels[::2]:
        overhang = half - abs(wheel.centre[0])
        reach = min(ARCH_REACH * wheel.radius, overhang - NUDGE)
        wheel_factor = min(wheel_factor, (1 + overhang / reach) / 2)
        arches += [(wheel.centre[0], offset) for offset in (-reach, reach)]
    x = [(end, end) for end in (-FAR, -half, half, FAR)]
    x += [(axle + offset, axle + offset * wheel_factor) for axle, offset in arches]
    top = (1 + ARCH_REACH) * max((wheel.radius for wheel in vehicle.wheels), default=NUDGE)
    z = [(top, top * wheel_factor), *((level, level * taller) for level in (-FAR, 0, vehicle.height, FAR))]
    return Stretch([np.array(sorted(knots)) for knots in (x, [(-FAR, -FAR * wider), (FAR, FAR * wider)], z)])


def _stretched_body(body: Body, splats: Splats, stretch: Stretch) -> Body:
    materials = body.materials
    if materials:
        materials = replace(materials, normals=F.normalize(materials.normals / stretch.slopes(splats.means), dim=1))
    return replace(body, shape=_stretched_shape(body.shape, stretch), materials=materials)


def _stretched_shape(shape: Shape, stretch: Stretch) -> Shape:
    wheels = torch.cat([stretch(shape.hubs), shape.wheels[:, 3:] * stretch.slopes(shape.hubs)[:, 1:2]], 1)
    centre, half_extents = shape.mirror
    mirror = torch.stack([stretch(centre), half_extents * stretch.slopes(centre)])
    return Shape.from_pieces(stretch(shape.shell), wheels, mirror)


def _stretched_splats(splats: Splats, stretch: Stretch) -> Splats:
    """Each ellipsoid is stretched as the space around it is. Its third axis stays the outward one."""
    turns = roma.unitquat_to_rotmat(roma.quat_wxyz_to_xyzw(splats.wxyz))
    axes, scales, _ = torch.linalg.svd(stretch.slopes(splats.means)[..., None] * turns * splats.scales[:, None])
    first, _, third = axes.unbind(-1)
    third = torch.where((third * normals_of(splats)).sum(-1, keepdim=True) < 0, -third, third)
    turns = torch.stack([first, torch.linalg.cross(third, first), third], -1)
    wxyz = roma.quat_xyzw_to_wxyz(roma.rotmat_to_unitquat(turns))
    return replace(splats, means=stretch(splats.means), wxyz=wxyz, scales=scales)
