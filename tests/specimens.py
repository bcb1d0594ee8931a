"""Vehicles made to show up a wrong turn, a mirror image or a careless edit."""

import math
from dataclasses import replace
from functools import cache

import roma
import torch
import torch.nn.functional as F

from unposed3d.asset import Body, ModelIdentity, Vehicle
from unposed3d.body import Surface, template, to_splats
from unposed3d.body.parts import Part
from unposed3d.body.splatting import splat_parts
from unposed3d.body.surface import WHEELS, WING_MIRROR, wheel_chart
from unposed3d.geometry import Splats

IDENTITY = ModelIdentity("specimen", "0" * 64, "none")
RED, GREEN_DOOR = torch.tensor([0.6, 0.1, 0.12]), torch.tensor([0.1, 0.8, 0.2])
RIM_SAG = 0.08  # wheel radii by which the painted rims lie below their axles


def needles(count=600, degree=3):
    """Long, thin splats with no symmetry, whose colours depend on the direction. It has no body."""
    torch.manual_seed(count)
    size = torch.tensor([4.4, 1.8, 1.5])
    splats = Splats(
        means=(torch.rand(count, 3) - torch.tensor([0.5, 0.5, 0])) * size,
        wxyz=F.normalize(torch.randn(count, 4)),
        scales=torch.tensor([0.2, 0.03, 0.008]) * (0.5 + torch.rand(count, 3)),
        opacities=0.3 + 0.69 * torch.rand(count),
        sh=torch.cat([3 * torch.rand(count, 1, 3) - 1.5, 0.2 * torch.randn(count, (degree + 1) ** 2 - 1, 3)], 1),
    )
    return Vehicle(splats, *size.tolist(), IDENTITY)


@cache
def _red_car():
    shape = template()
    surface = Surface.of(shape)
    x, _, z = surface.points.unbind(-1)
    parts = torch.full(x.shape, Part.PAINT)
    parts[(z > 1.1) & (z < 1.4)] = Part.GLASS
    parts[(x > 1.9) & (z > 0.7) & (z < 0.85)] = Part.LAMP
    parts[(z < 0.3)], parts[WING_MIRROR], parts[WHEELS] = Part.TRIM, Part.TRIM, Part.WHEEL
    palette = torch.tensor([RED.tolist(), [0.3, 0.4, 0.45], [0.7, 0.1, 0.1], [1, 1, 1], [0.05] * 3, [0.08] * 3])
    texture = palette[parts].movedim(-1, 0).repeat(2, 1, 1, 1)
    texture[WING_MIRROR] = RED[:, None, None]
    texture[0, :, (x.abs() < 0.3) & (z > 0.5) & (z < 0.8)] = GREEN_DOOR[:, None]

    forwards, _, upwards = (wheel_chart() + torch.tensor([0, 0, RIM_SAG])).unbind(-1)
    reach, angle = torch.hypot(forwards, upwards), torch.atan2(forwards, upwards)
    face = torch.where(reach < 0.7, 0.8, 0.08).repeat(3, 1, 1)
    face[:2, (reach > 0.25) & (reach < 0.5) & (angle.abs() < math.pi / 10)] = 0  # a blue mark at twelve o'clock
    texture[WHEELS] = face.repeat(1, 2, 1)
    splats = to_splats(surface, texture)
    return Vehicle(splats, *shape.size.tolist(), IDENTITY, body=Body(shape, splat_parts(surface, parts, len(splats))))


def in_mixed_sizes(car):
    """The same car in shuffled splats, of which each on the front half is split into four."""
    splats, parts = car.splats, car.body.parts
    split = (splats.means[:, 0] > 0) & (parts != Part.WHEEL)
    large = splats[split]
    axes = roma.unitquat_to_rotmat(roma.quat_wxyz_to_xyzw(large.wxyz))[..., :2] * large.scales[:, None, :2]
    corners = 0.4 * torch.tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    small = [replace(large, means=large.means + axes @ corner, scales=large.scales / 2) for corner in corners]
    splats, parts = Splats.concatenate([splats[~split], *small]), torch.cat([parts[~split], parts[split].repeat(4)])
    order = torch.randperm(len(parts), generator=torch.Generator().manual_seed(0))
    return replace(car, splats=splats[order], body=Body(car.body.shape, parts[order]))


def red_car():
    """A car with glass, red lamps, a green patch on its left door alone, and rims that lie off their axles."""
    return replace(_red_car())
