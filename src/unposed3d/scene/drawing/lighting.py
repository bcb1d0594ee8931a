"""A scene's light on a car. The harmonizer says how bright it is and of what colour; the scene, where it comes from."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import torch

from unposed3d.asset import Vehicle
from unposed3d.asset.contact import GAMMA
from unposed3d.asset.lighting import LitRendering, draw_surfels, furniture_of, materials_of, surfels_of
from unposed3d.body.skin import areas_of
from unposed3d.body.splatting import normals_of
from unposed3d.geometry import Cameras, Splats
from unposed3d.geometry.color import to_linear, to_srgb
from unposed3d.geometry.images import luma
from unposed3d.geometry.lens import Distortion
from unposed3d.render.distorted import render_distorted
from unposed3d.render.light import Light
from unposed3d.render.shading import Surfels
from unposed3d.scene.cars.placed import PlacedCar
from unposed3d.scene.drawing.plates import lettering
from unposed3d.scene.measuring.daylight import Daylight
from unposed3d.scene.measuring.panorama import RESPONSE

OVERCAST, IN_SHADE, IN_SUN = 0.8, (0.4, 0.47, 0.56), (1.3, 1.2, 1.05)  # the light on a white panel, before harmonizing
BLACK = 0.01  # light that any camera adds
HIGHLIGHTS, MOST_CONTRAST = 2.4, 1.8  # a picture compresses its sky, which is why paint shows that and little else
SATURATION = 0.8  # of a picture's colours; where one channel clips, the sky looks more vivid than it is


def light_on(vehicle: Vehicle, harmonized: Vehicle, daylight: Daylight, sunlit: float) -> Light:
    """In the world's axes, for a car that the share `sunlit` of the sun reaches."""
    before, after = (areas_of(car.splats) @ (to_linear(car.splats.colors) + BLACK) for car in (vehicle, harmonized))
    gain, panorama = after / before, daylight.panorama.flip(1, 2)
    brightness = luma(panorama)
    contrast = (HIGHLIGHTS * brightness).clamp_max(MOST_CONTRAST) ** (GAMMA / RESPONSE - 1)
    sky = Light.of(torch.lerp(brightness, panorama, SATURATION) * contrast * gain.mean().sqrt() + 1e-4)
    grey = replace(sky, blurred=sky.blurred.mean(0).expand_as(sky.blurred))
    ambient = gain * torch.lerp(torch.full((3,), OVERCAST), torch.tensor(IN_SHADE), daylight.strength)
    return replace(
        sky,
        blurred=grey.blurred * (ambient / grey.level).view(3, 1, 1, 1),
        sun=daylight.sun.direction,
        sunlight=gain * torch.tensor(IN_SUN) * daylight.strength * sunlit,
    )


def draw_car(car: PlacedCar, camera: Cameras, distortion: Distortion | None) -> LitRendering:
    """The camera is in the vehicle frame."""
    splats = car.splats
    if car.gloss is None:
        drawn = render_distorted(splats, camera, distortion)
        return LitRendering(drawn.color, drawn.alpha, drawn.depth, drawn.alpha)
    surfels = surfels_of(materials_of(car.vehicle))
    if splats is not car.lit.splats:
        surfels = _with_turned_wheels(surfels, car.lit, splats)
    furniture, light = furniture_of(car.vehicle, car.gloss.has_driver), car.gloss.light.for_car(car.pose[:3, :3])
    writing = partial(lettering, car.vehicle, car.gloss.registration)
    return draw_surfels(splats, surfels, furniture, camera, light, distortion, writing)


def _with_turned_wheels(surfels: Surfels, still: Vehicle, turned: Splats) -> Surfels:
    """With the wheels' normals, and the change of colour that keeps a rim steady."""
    wheels = torch.cat(still.wheel_splats)
    steadied = to_srgb(surfels.base_color[wheels]) + turned[wheels].colors - still.splats[wheels].colors
    return replace(
        surfels,
        base_color=surfels.base_color.index_copy(0, wheels, to_linear(steadied.clamp(0, 1))),
        normals=surfels.normals.index_copy(0, wheels, normals_of(turned[wheels])),
    )
