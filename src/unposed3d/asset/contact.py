"""A vehicle's contact shadow: the share of the sky that it hides from each spot of the ground."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.asset.vehicle import Vehicle
from unposed3d.geometry import Splats, colors_to_sh
from unposed3d.geometry.images import pixel_centres, ramp, sample

GAMMA = 2.2  # from light to the values in a picture
MARGIN = 1.2  # metres around the car, within which the shadow fades out
MAP_STEP, SPLAT_STEP = 0.05, 0.08  # metres
CLEARANCE, SHOULDER = 0.12, 0.6  # where the solid that stands for the body starts and ends, in car heights
CORNER = 0.4  # how far its corners are cut, in half-widths
DARKEST = 0.985  # some light always bounces under a car
SPLAT_SPREAD = 0.7  # a splat's standard deviation, in steps
SPLAT_LIFT = 0.005  # metres, so that the splats are drawn over a simulator's road
FAINTEST = 0.004  # fainter splats aren't drawn


@dataclass(frozen=True, eq=False)
class GroundMap:
    """Values on a rectangle of the plane z = 0 of the vehicle frame."""

    values: Tensor  # [rows, columns]; x grows with the column, and y with the row
    corner: Tensor  # the rectangle's least x and y
    step: float  # metres

    @property
    def far_corner(self) -> Tensor:
        return self.corner + self.step * torch.tensor(self.values.shape[::-1])

    @property
    def points(self) -> Tensor:
        """(x, y) of each value [rows, columns, 2]."""
        return self.corner + self.step * pixel_centres(*self.values.shape[::-1])

    def at(self, points: Tensor) -> Tensor:
        """The values at (x, y) `points` [..., 2]; 0 off the map."""
        return sample(self.values[None], (points - self.corner) / self.step, padding="zeros")[0]


def contact_shadow(vehicle: Vehicle, step: float = MAP_STEP) -> GroundMap:
    """The share of an even sky's light that the ground loses, from 0 to 1."""
    half = torch.tensor([vehicle.length, vehicle.width]) / 2
    cells = (2 * (half + MARGIN) / step).ceil()
    blank = GroundMap(torch.zeros(cells.long().tolist()[::-1]), -cells * step / 2, step)
    points = blank.points
    light = torch.stack([1 - _hidden_sky(points, *solid) for solid in _solids(vehicle)]).prod(0)
    distance = (points.abs() - half).clamp_min(0).norm(dim=-1)
    fade = 1 - ramp(distance, 0, MARGIN - step).square()
    return GroundMap((1 - light).clamp(0, DARKEST) * fade, blank.corner, step)


def opacity_of(shadow: Tensor) -> Tensor:
    """The opacity of black that darkens a picture as much as losing this share of the light does."""
    return 1 - (1 - shadow) ** (1 / GAMMA)


def shadow_splats(vehicle: Vehicle) -> Splats:
    """The contact shadow as a few thousand flat, black splats in the vehicle frame."""
    shadow = contact_shadow(vehicle, SPLAT_STEP)
    # Neighbours overlap: a pixel meets 2π spread² splats' worth, and the second term is for the densest ones.
    density = -torch.log1p(-opacity_of(shadow.values)) / (2 * math.pi * SPLAT_SPREAD**2)
    opacities = density / (1 + density / 4)
    drawn = opacities > FAINTEST
    means = F.pad(shadow.points[drawn], (0, 1), value=SPLAT_LIFT)
    scales = torch.tensor([SPLAT_SPREAD * SPLAT_STEP, SPLAT_SPREAD * SPLAT_STEP, SPLAT_LIFT / 5])
    upright, count = torch.tensor([1.0, 0, 0, 0]), (len(means), 1)
    black = colors_to_sh(torch.zeros_like(means))
    return Splats(means, upright.repeat(count), scales.repeat(count), opacities[drawn], black)


def _solids(vehicle: Vehicle) -> list[tuple[Tensor, float, float]]:
    """Prisms that stand for the body and the tyres: each an outline [N, 2], a bottom and a top."""
    x, y = 0.98 * vehicle.length / 2, 0.98 * vehicle.width / 2
    cut = CORNER * y
    front = torch.tensor([[x - cut, -y], [x, cut - y], [x, y - cut], [x - cut, y]])
    solids = [(torch.cat([front, -front]), CLEARANCE * vehicle.height, SHOULDER * vehicle.height)]
    square = torch.tensor([[1, 1], [-1, 1], [-1, -1], [1, -1]])
    for axle, outer, radius, width in vehicle.body.shape.wheels.tolist() if vehicle.body else ():
        for side in (1, -1):
            patch = square * torch.tensor([0.6 * radius, width / 2]) + torch.tensor([axle, side * (outer - width / 2)])
            solids.append((patch, 0.02, CLEARANCE * vehicle.height))
    return solids


def _hidden_sky(points: Tensor, outline: Tensor, bottom: float, top: float) -> Tensor:
    """Lambert's form factor of a convex prism from ground `points` [..., 2]. Its faces cover its silhouette twice."""
    offsets = outline - points.unsqueeze(-2)
    low, high = (F.normalize(F.pad(offsets, (0, 1), value=height), dim=-1) for height in (bottom, top))
    floor, roof, upright = _arc(low, low.roll(-1, -2)), _arc(high, high.roll(-1, -2)), _arc(low, high)
    walls = floor + upright.roll(-1, -1) - roof - upright
    return (floor.sum(-1).abs() + roof.sum(-1).abs() + walls.abs().sum(-1)) / (4 * math.pi)


def _arc(start: Tensor, end: Tensor) -> Tensor:
    """The angle between two unit directions, times the upward part of their plane's normal."""
    normal = torch.linalg.cross(start, end)
    sine = normal.norm(dim=-1)
    return torch.atan2(sine, (start * end).sum(-1)) * normal[..., 2] / sine.clamp_min(1e-9)
