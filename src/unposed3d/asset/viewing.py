"""Standard views of a vehicle."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import torch
from PIL import Image
from torch import Tensor

from unposed3d.asset.caching import per_vehicle
from unposed3d.asset.contact import contact_shadow
from unposed3d.asset.lighting import render_lit
from unposed3d.asset.vehicle import Vehicle
from unposed3d.geometry import Cameras, intrinsic_matrix, orbit
from unposed3d.geometry.color import to_srgb
from unposed3d.geometry.images import pixel_centres, ramp
from unposed3d.geometry.lens import rays_of
from unposed3d.render import render
from unposed3d.render.light import Light
from unposed3d.render.shading import developed
from unposed3d.render.skies import preset

DISTANCE = 2.2  # in car lengths
# Azimuth and elevation in degrees: side, front, rear, from 30° above at each end, and straight down.
ALL_ROUND = ((90, 3), (0, 6), (180, 6), (-40, 30), (140, 30), (90, 89.9))
OPEN_GROUND = (8.0, 40.0)  # metres from the car, over which plain ground gives way to the panorama's own

contact_of = per_vehicle(contact_shadow)


def cameras_around(vehicle: Vehicle, angles: Sequence[tuple[float, float]], width: int, height: int) -> Cameras:
    """Cameras at (azimuth, elevation) `angles` in degrees, with one lens that keeps the car in every frame."""
    azimuth, elevation = torch.tensor(angles, dtype=torch.float32).deg2rad().T
    middle = torch.tensor([0, 0, 0.45 * vehicle.height])
    pose = orbit(azimuth, elevation, DISTANCE * vehicle.length, middle)
    reach = Cameras(pose, torch.eye(3), 1, 1).project(vehicle.splats.means[:: math.ceil(len(vehicle.splats) / 2000)])[0]
    half = torch.tensor([width, height]) / 2
    focal = 0.95 * (half / reach.abs().amax((0, 1))).min()
    return Cameras(pose, intrinsic_matrix(focal.expand(len(pose), 2), half), width, height)


def all_round(vehicle: Vehicle, width: int, height: int) -> Tensor:
    """The car in the studio [6, 3, height, width], from the ALL_ROUND angles."""
    cameras = cameras_around(vehicle, ALL_ROUND, width, height)
    return torch.stack([staged(vehicle, cameras[view]) for view in range(len(cameras))])


def staged(vehicle: Vehicle, camera: Cameras, light: Light | None = None, lamps: Iterable[str] = ()) -> Tensor:
    """The car [3, H, W] on open ground under a light's panorama; by default, on white in the studio's light.

    A car without a body has no materials, and is drawn as it is.
    """
    if vehicle.body is None:
        return render(vehicle.splats, camera, background=1.0).color
    drawn = render_lit(vehicle, camera, light or preset("studio"), lamps)
    rays = rays_of(pixel_centres(camera.width, camera.height).flatten(0, 1), camera.intrinsics, None) @ camera.rotation
    eye = camera.position
    places = eye[:2] + rays[:, :2] * (eye[2].abs() / (-rays[:, 2:] * eye[2].sign()).clamp_min(1e-4))
    unshadowed = 1 - contact_of(vehicle).at(places)[:, None] * (eye[2] > 0)
    if light is None:
        backdrop = to_srgb(unshadowed)
    else:
        ground = light.matte(-torch.eye(3)[2:]) * unshadowed
        backdrop = developed(ground.lerp(light.mirrored(rays), ramp(places.norm(dim=1, keepdim=True), *OPEN_GROUND)))
    return torch.addcmul(drawn.color, 1 - drawn.opacity, backdrop.T.reshape(-1, camera.height, camera.width))


def to_image(pixels: Tensor) -> Image.Image:
    """An RGB or RGBA image from values [C, H, W] between 0 and 1."""
    return Image.fromarray((pixels.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).contiguous().numpy())
