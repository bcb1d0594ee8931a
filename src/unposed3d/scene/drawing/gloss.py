"""The light that depends on where a car stands and is seen from: the sun on one side, and reflections.

An asset's colours hold the soft, even light of its photos, and are the same from every view.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.body.parts import Part
from unposed3d.body.splatting import normals_of
from unposed3d.geometry import Splats, colors_to_sh
from unposed3d.geometry.images import LUMA, ramp
from unposed3d.scene.cars.caching import per_vehicle
from unposed3d.scene.cars.placed import Gloss, PlacedCar
from unposed3d.scene.drawing.cabin import cabin_of
from unposed3d.scene.drawing.plates import with_registration
from unposed3d.scene.drawing.smoothing import averaged
from unposed3d.scene.measuring.daylight import SOFTNESS, Daylight
from unposed3d.scene.measuring.panorama import RESPONSE, light_from

# Each part's share of its colour that isn't its photos' own reflections, and how many surfaces of it reflect.
FINISHES = {
    Part.PAINT: (1.0, 1.0),
    Part.GLASS: (1.0, 1.0),  # GLASS, where the cabin has it
    Part.LAMP: (1.0, 1.0),
    Part.PLATE: (1.0, 0.0),
    Part.TRIM: (0.9, 0.0),
    Part.WHEEL: (0.9, 0.0),
}
GLASS = (0.2, 1.0)
SEAM = (0.45, 0.85)  # what is this much darker than its neighbours is a gap or a seal, and reflects nothing
AVERTED = -0.25  # the cosine past which a splat faces away, and is hidden by the near side
OWN_SHADOW = 0.5  # of the road's light, that is left where a car mirrors it
HEAD_ON, MOST_REFLECTED = 0.04, 0.3  # Fresnel's share for paint and glass, and its limit at grazing angles
DOWNWARD = 0.18  # the brightness lost by facing the road, and gained by facing the sky
LOW_DOWN, DARKEST_LOW = (0.0, 0.6), 0.75  # metres over which the car's own shadow darkens it, and to what
UNSUNNED, FULL_SUN = 0.78, 0.5  # on a sunny day: the brightness in shade, and what facing the sun adds
SHADE_TINT = (0.93, 1.01, 1.1)
GLINT, GLINT_WIDTH = 25.0, 0.0012  # the sun's mirrored light, and 1 - cos of the angle at which it falls by e


@dataclass(frozen=True, eq=False)
class _Finish:
    normals: Tensor  # [N, 3]
    matte: Tensor  # [N], the factor on each splat's colour in even light
    surfaces: Tensor  # [N], how many reflect
    is_wheel: Tensor  # [N]; those may have turned since their normals were taken


@per_vehicle
def _finish(vehicle: Vehicle) -> _Finish:
    splats, parts = vehicle.splats, vehicle.body_for("gloss").parts
    normals, brightness = normals_of(splats).contiguous(), splats.colors @ torch.tensor(LUMA)
    finishes = torch.tensor([FINISHES[part] for part in Part])[parts.long()].T
    # The parts' borders are only predicted.
    own, surfaces, around = averaged(torch.cat([finishes, brightness[None]]), splats.means)
    if cabin := cabin_of(vehicle):
        own, surfaces = (
            torch.lerp(a, torch.tensor(b), cabin.glass) for a, b in zip((own, surfaces), GLASS, strict=True)
        )
    surfaces = surfaces * ramp(brightness / around.clamp_min(0.01), *SEAM)
    low = DARKEST_LOW + (1 - DARKEST_LOW) * ramp(splats.means[:, 2], *LOW_DOWN)
    matte = own * low * (1 + DOWNWARD * normals[:, 2].clamp_max(0.5))
    return _Finish(normals, matte, surfaces, parts == Part.WHEEL)


def glossy_splats(car: PlacedCar, gloss: Gloss, eye: Tensor, light: Daylight) -> Splats:
    """The splats that can show from `eye`, in the colours that they have from there."""
    finish, turn, splats = _finish(car.vehicle), car.pose[:3, :3], car.splats
    sight = (eye - car.pose[:3, 3]) @ turn - splats.means
    lengths = (sight.square() @ torch.ones(3)).sqrt()
    facing = (sight * finish.normals) @ torch.ones(3) / lengths
    shown = ((facing > AVERTED) | finish.is_wheel).nonzero()[:, 0]
    colors = with_registration(car.vehicle, splats.colors, gloss.registration)
    colors, sight, lengths, facing, normals, matte, surfaces = (
        values.index_select(0, shown)
        for values in (colors, sight, lengths, facing, finish.normals, finish.matte, finish.surfaces)
    )
    sun = light.sun.direction @ turn
    shade = torch.lerp(torch.ones(3), UNSUNNED * torch.tensor(SHADE_TINT), light.strength)
    direct = (normals @ sun).clamp_min_(0).mul_(gloss.sunlit)
    gains = torch.addr(shade, direct, light.strength * (UNSUNNED + FULL_SUN - shade))
    colors = gains.mul_(matte[:, None]).mul_(colors).clamp_min_(0)

    glossy = (surfaces > 0.05).nonzero()[:, 0]
    own, sight, lengths, facing, normals, surfaces = (
        values.index_select(0, glossy) for values in (colors, sight, lengths, facing, normals, surfaces)
    )
    mirrored = 2 * facing[:, None] * normals - sight / lengths[:, None]
    share = (surfaces * (HEAD_ON + (1 - HEAD_ON) * (1 - facing.clamp_min(0)) ** 5)).clamp_max(MOST_REFLECTED)
    mixed = torch.lerp(own**RESPONSE, _arriving(mirrored @ turn.T, light, gloss.sunlit), share[:, None])
    colors.index_copy_(0, glossy, mixed ** (1 / RESPONSE))
    return replace(splats.map(lambda values: values.index_select(0, shown)), sh=colors_to_sh(colors.clamp_max_(1.2)))


def _arriving(directions: Tensor, light: Daylight, sunlit: float) -> Tensor:
    """RGB [N, 3] that reaches the car from unit `directions` [N, 3] of the world."""
    arriving = light_from(light.panorama, directions) * (1 - (1 - OWN_SHADOW) * (directions[:, 2:] < 0))
    if light.softness == SOFTNESS["sure"]:
        glint = ((directions @ light.sun.direction - 1) / GLINT_WIDTH).clamp_min(-20).exp()
        arriving += GLINT * light.strength * sunlit * glint[:, None]
    return arriving
