"""What the harmonizer is shown of a frame."""

from __future__ import annotations

from dataclasses import replace

import torch

from unposed3d.geometry.boxes import moved
from unposed3d.geometry.cameras import turn_towards, turned
from unposed3d.geometry.images import pixel_centres, sample
from unposed3d.geometry.lens import pixels_of, rays_of
from unposed3d.geometry.views import windowed
from unposed3d.scene.cars.placed import PlacedCar
from unposed3d.scene.drawing.shadows import shaded, shadow_of
from unposed3d.scene.harmonizing import Backdrop
from unposed3d.scene.measuring.daylight import Daylight
from unposed3d.scene.measuring.surroundings import Surroundings
from unposed3d.scene.world.frames import Frame

WIDEST_VIEW = 1.5  # the tangent of half the angle of a straightened view
CONTEXT = 2.5  # times the car's extent
LARGEST_SIDE = 1024


def backdrop_of(car: PlacedCar, frame: Frame, daylight: Daylight) -> Backdrop | None:
    """The frame with the car's shadow but without the car, through a pinhole. None if the car is out of it.

    Nothing hides either in it, since a teacher misjudges a car of which it sees only the roof or an end.
    """
    if not (window := frame.window_of(moved(car.hull_points, car.pose))).area:
        return None
    image, camera = frame.image / 255, car.camera(frame)
    if shadow := shadow_of(car.vehicle, car.pose, Surroundings.empty(frame), daylight):
        image[shadow.window.slices] = shaded(image[shadow.window.slices], [shadow], shadow.window, daylight)
    if frame.distortion is None:
        return Backdrop(image, camera)

    rays = frame.camera_rays(window).flatten(0, 1)
    turn = turn_towards(rays.mean(0))
    half = (CONTEXT * pixels_of(rays @ turn.T, torch.eye(3), None).abs().amax(0)).clamp(0.01, WIDEST_VIEW)
    size = (2 * half * camera.focal).clamp(2, LARGEST_SIDE).int().tolist()
    straight = windowed(replace(turned(camera, turn), intrinsics=torch.eye(3)), torch.cat([-half, half]), *size)
    places = pixels_of(
        rays_of(pixel_centres(*size), straight.intrinsics, None) @ turn, camera.intrinsics, frame.distortion
    )
    return Backdrop(sample(image, places), straight, sample(torch.ones_like(image[:1]), places, padding="zeros")[0])
