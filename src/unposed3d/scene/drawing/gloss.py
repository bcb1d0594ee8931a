"""The light that depends on where a car stands and is seen from: the sun on one side, and reflections.

An asset's colours hold the soft, even light of its photos, and are the same from every view.
"""

from __future__ import annotations

from dataclasses import dataclass

import roma
import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.body.parts import Part
from unposed3d.geometry.images import ramp
from unposed3d.scene.cars.caching import per_vehicle
from unposed3d.scene.measuring.daylight import SOFTNESS, Daylight
from unposed3d.scene.measuring.panorama import RESPONSE, light_from

# Each part's share of its colour that isn't its photos' own reflections, and how many surfaces of it reflect.
FINISHES = {
    Part.PAINT: (1.0, 1.0),
    Part.GLASS: (0.5, 1.5),
    Part.LAMP: (1.0, 1.0),
    Part.PLATE: (1.0, 0.0),
    Part.TRIM: (0.9, 0.0),
    Part.WHEEL: (0.9, 0.0),
}
FEATHER = 0.1  # metres
OWN_SHADOW = 0.5  # of the road's light, that is left where a car mirrors it
HEAD_ON, MOST_REFLECTED = 0.04, 0.45  # Fresnel's share for paint and glass, and its limit at grazing angles
DOWNWARD = 0.18  # the brightness lost by facing the road, and gained by facing the sky
LOW_DOWN, DARKEST_LOW = (0.0, 0.6), 0.75  # metres over which the car's own shadow darkens it, and to what
UNSUNNED, FULL_SUN = 0.78, 0.5  # on a sunny day: the brightness in shade, and what facing the sun adds
SHADE_TINT = (0.93, 1.01, 1.1)
GLINT, GLINT_WIDTH = 25.0, 0.0012  # the sun's mirrored light, and 1 - cos of the angle at which it falls by e


@dataclass(frozen=True, eq=False)
class _Finish:
    normals: Tensor  # [N, 3]
    matte: Tensor  # [N], the factor on each splat's colour in even light
    glossy: Tensor  # the indices of the splats that reflect
    surfaces: Tensor  # of each of those


@per_vehicle
def _finish(vehicle: Vehicle) -> _Finish:
    splats, parts = vehicle.splats, vehicle.body_for("gloss").parts
    normals = roma.unitquat_to_rotmat(roma.quat_wxyz_to_xyzw(F.normalize(splats.wxyz)))[..., 2].contiguous()
    finishes = torch.tensor([FINISHES[part] for part in Part])[parts.long()].T
    own, surfaces = _feathered(finishes, splats.means)
    low = DARKEST_LOW + (1 - DARKEST_LOW) * ramp(splats.means[:, 2], *LOW_DOWN)
    glossy = finishes[1].nonzero()[:, 0]
    return _Finish(normals, own * low * (1 + DOWNWARD * normals[:, 2].clamp_max(0.5)), glossy, surfaces[glossy])


def _feathered(values: Tensor, points: Tensor) -> Tensor:
    """`values` [C, N] averaged over nearby points, because the borders between parts are only predicted."""
    places = (points - points.amin(0)) / FEATHER + 1
    shape = (places.amax(0) + 2).long()
    cells = (places.long() * torch.stack([shape[1] * shape[2], shape[2], torch.tensor(1)])).sum(-1)
    sums = torch.zeros(len(values) + 1, int(shape.prod())).index_add_(1, cells, F.pad(values, (0, 0, 0, 1), value=1))
    grid = (2 * places / shape - 1).flip(-1).view(1, 1, 1, -1, 3)
    mixed = F.grid_sample(sums.view(1, -1, *shape.tolist()), grid, align_corners=False).flatten(2)[0]
    return mixed[:-1] / mixed[-1]


def glossy_colors(
    vehicle: Vehicle, colors: Tensor, pose: Tensor, eye: Tensor, light: Daylight, sunlit: float
) -> Tensor:
    """`colors` [N, 3] of the vehicle's splats, as seen from `eye` when the share `sunlit` of the sun reaches it."""
    finish, turn = _finish(vehicle), pose[:3, :3]
    sun = light.sun.direction @ turn
    direct = (finish.normals @ sun).clamp_min_(0).mul_(sunlit)
    shade = torch.lerp(torch.ones(3), UNSUNNED * torch.tensor(SHADE_TINT), light.strength)
    gains = torch.addr(shade, direct, light.strength * (UNSUNNED + FULL_SUN - shade))
    colors = gains.mul_(finish.matte[:, None]).mul_(colors).clamp_min_(0)

    sight = F.normalize((eye - pose[:3, 3]) @ turn - vehicle.splats.means.index_select(0, finish.glossy))
    normals = finish.normals.index_select(0, finish.glossy)
    facing = (sight * normals) @ torch.ones(3)
    front = (facing > -0.1).nonzero()[:, 0]
    sight, normals, facing, surfaces, chosen = (
        values.index_select(0, front) for values in (sight, normals, facing, finish.surfaces, finish.glossy)
    )
    mirrored = 2 * facing[:, None] * normals - sight
    arriving = light_from(light.panorama, mirrored @ turn.T) * (1 - (1 - OWN_SHADOW) * (mirrored[:, 2:] < 0))
    if light.softness == SOFTNESS["sure"]:
        arriving += (GLINT * light.strength * sunlit * ((mirrored @ sun - 1) / GLINT_WIDTH).clamp_min(-20).exp())[
            :, None
        ]
    share = (surfaces * (HEAD_ON + (1 - HEAD_ON) * (1 - facing.clamp_min(0)) ** 5)).clamp_max(MOST_REFLECTED)
    glossy = torch.lerp(colors.index_select(0, chosen) ** RESPONSE, arriving, share[:, None]) ** (1 / RESPONSE)
    return colors.index_copy_(0, chosen, glossy).clamp_max_(1.2)
