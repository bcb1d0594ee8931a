"""A car's shadows, laid on the ground of a picture."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.asset.contact import GroundMap
from unposed3d.asset.viewing import contact_of
from unposed3d.body.skin import areas_of
from unposed3d.geometry.boxes import moved
from unposed3d.geometry.images import blur, luma, ramp
from unposed3d.scene.measuring.daylight import Daylight
from unposed3d.scene.measuring.panorama import RESPONSE
from unposed3d.scene.measuring.surroundings import Surroundings
from unposed3d.scene.world.windows import Window

STEP = 0.03  # metres
SLABS, POINTS = 5, 3000  # a car's shadow is that of so many convex slices of so many points spread evenly over it
LOWEST_SUN = 8.0  # degrees; a lower sun casts the same shadow
EDGE = 0.022  # metres of penumbra at the ground
ROW_SAMPLES = 3  # a pixel far away covers a long strip of road
BORDER_SAMPLES = 12
UNDERNEATH = (0.55, 0.85)  # the contact shadow at which no sun is trusted to reach
CONTACT_IN_SUN = 0.3  # what is left of the contact shadow on ground that the sun still reaches
TEXTURE = 1.2  # pixels of the ground's own grain, which isn't shade


def cast_shadow(vehicle: Vehicle, sun: Tensor, softness: float) -> GroundMap:
    """The share of the sun that the car hides. `sun` points at it, in the vehicle frame."""
    areas = areas_of(vehicle.splats).cumsum(0)
    points = vehicle.splats.means[torch.searchsorted(areas, (torch.arange(POINTS) + 0.5) / POINTS * areas[-1])]
    heights = points[:, 2].clamp(0, vehicle.height)
    fallen = points[:, :2] - heights[:, None] * sun[:2] / sun[2].clamp_min(math.sin(math.radians(LOWEST_SUN)))
    window = Window.around(fallen / STEP, 3 * (EDGE + softness * vehicle.height) / STEP)
    hidden = torch.zeros(window.height, window.width)
    for slab in range(SLABS):
        middle = (slab + 0.5) / SLABS * vehicle.height
        inside = fallen[(heights - middle).abs() < 0.65 * vehicle.height / SLABS]
        if len(inside) > 3:
            hidden = hidden.maximum(blur(window.hull(inside / STEP).float(), (EDGE + softness * middle) / STEP))
    return GroundMap(hidden, torch.tensor(window[:2]) * STEP, STEP)


@dataclass(frozen=True, eq=False)
class Shadow:
    window: Window
    contact: Tensor  # [h, w], the share of the sky's light that is lost
    cast: Tensor  # [h, w], the share of the sun's


def shadow_of(vehicle: Vehicle, pose: Tensor, surroundings: Surroundings, daylight: Daylight) -> Shadow | None:
    """Where a car at `pose` darkens the ground that the frame shows."""
    frame, maps = surroundings.frame, [contact_of(vehicle)]
    if daylight.strength:
        maps.append(cast_shadow(vehicle, daylight.sun.direction @ pose[:3, :3], daylight.softness))
    shares = torch.cartesian_prod(*[torch.linspace(0, 1, BORDER_SAMPLES)] * 2)
    extent = torch.cat([torch.lerp(ground.corner, ground.far_corner, shares) for ground in maps])
    window = frame.window_of(moved(F.pad(extent, (0, 1)), pose), margin=1)
    eye = (frame.eye - pose[:3, 3]) @ pose[:3, :3]
    if min(window.width, window.height) < 2 or eye[2] <= 0:
        return None

    rays = frame.camera_rays(window) @ (frame.camera.rotation @ pose[:3, :3])
    fine = F.interpolate(rays.permute(2, 0, 1)[None], scale_factor=(ROW_SAMPLES, 1), mode="bilinear")[0]
    reach = eye[2] / (-fine[2]).clamp_min(1e-5)
    places = eye[:2] + (fine[:2] * reach).permute(1, 2, 0)
    contact, *cast = (ground.at(places).unflatten(0, (-1, ROW_SAMPLES)).mean(1) for ground in maps)
    shown = surroundings.openness(window, reach[ROW_SAMPLES // 2 :: ROW_SAMPLES], pose)
    sunless = torch.stack([ramp(contact, *UNDERNEATH), *cast]).amax(0)
    return Shadow(window, contact * shown, sunless * shown)


def shaded(image: Tensor, shadows: list[Shadow], window: Window, daylight: Daylight) -> Tensor:
    """The part `image` [3, h, w] of a picture under these shadows. The sun can be taken away only once."""
    sky, sunless = torch.ones(window.height, window.width), torch.zeros(window.height, window.width)
    for shadow in shadows:
        if (part := shadow.window & window).area:
            here, there = part.inside(window), part.inside(shadow.window)
            sky[here] *= 1 - shadow.contact[there]
            sunless[here] = sunless[here].maximum(shadow.cast[there])
    sunlit = daylight.strength * daylight.sunlit(blur(luma(image)[0], TEXTURE))
    exponent = (1 - (1 - CONTACT_IN_SUN) * sunlit * (1 - sunless)) / RESPONSE
    return (
        image * (sky.clamp_min(1e-3).log() * exponent + daylight.shade.log()[:, None, None] * (sunlit * sunless)).exp()
    )
