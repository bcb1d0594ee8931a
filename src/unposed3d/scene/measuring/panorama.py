"""A guess at everything around a camera, from the part that it sees, for paint and glass to mirror."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry.images import pixel_centres, ramp, resize, sample
from unposed3d.scene.world.frames import Frame

WIDTH, HEIGHT = 192, 96
RESPONSE = 1.3  # from a picture's values to light; under 2.2, since cameras' tone curves deepen the shadows
THUMBNAIL = 160  # pixels across
WIDEST = math.radians(50)  # to each side, of the picture that is used
SKYLINE = math.radians(22)  # at which houses and trees usually give way to sky
ROOFS = ((3, 0.07), (7, 0.05), (16, 0.03))  # its waves: how many go round, and their height in radians
CLIPPED, OVEREXPOSURE = (0.85, 1.0), 2.0  # a white pixel stands for this many times its light
BLUE_SKY, CLEAR_SKY = 0.12, (0.03, 0.25)  # blue less red, and the share of the sky that has it on a clear day
CLEAR_TINT = (0.62, 0.85, 1.15)  # of the sky overhead, against that at the horizon
LOW_SKY_TINT = 0.6  # the share of that which the picture's sky lost by being overexposed
ZENITH_DIMMING = 0.5  # for each radian above the skyline; an even sky would make glossy paint look matte
SKY_OVER_GROUND = 1.5  # in brightness, where no sky shows
FEWEST_PIXELS = 50


def _sky_pixels(frame: Frame) -> Tensor:
    """RGB [3, N] of the bright and cool pixels above the horizon."""
    stride = max(frame.camera.width // 150, 1)
    rising = frame.camera_rays(frame.window)[::stride, ::stride] @ frame.camera.rotation[:, 2] > 0.05
    colors = frame.image[:, ::stride, ::stride][:, rising] / 255
    return colors[:, (colors[2] > 0.6) & (colors[2] >= colors[1] - 0.02)]


def clear_sky(frame: Frame) -> float:
    """How surely the sky is blue, from 0 to 1."""
    red, _, blue = _sky_pixels(frame)
    return float(ramp((blue - red > BLUE_SKY).sum() / (len(blue) + FEWEST_PIXELS), *CLEAR_SKY))


def _light(colors: Tensor) -> Tensor:
    """From a picture's RGB [3, ...]."""
    return colors**RESPONSE * (1 + (OVEREXPOSURE - 1) * ramp(colors.amin(0), *CLIPPED))


def panorama_of(frame: Frame, lit_ground: float, clear: float) -> Tensor:
    """Light [3, HEIGHT, WIDTH] from the ground up, anticlockwise. The picture is mirrored behind and at the sides."""
    x, y = (pixel_centres(WIDTH, HEIGHT) / torch.tensor([WIDTH, HEIGHT])).unbind(-1)
    azimuth, elevation = (x - 0.5) * math.tau, (y - 0.5) * math.pi
    ahead = frame.camera.rotation[2]
    facing, half = (
        torch.atan2(ahead[1], ahead[0]),
        min(math.atan(frame.camera.width / 2 / frame.camera.focal[0]), WIDEST),
    )
    aside = (azimuth - facing).sin().asin()
    folded = half * (0.7 + 0.25 * ((aside.abs() / half - 1) * math.tau).cos())
    azimuth = facing + aside.where(aside.abs() < half, aside.sign() * folded)
    rays = torch.stack([azimuth.cos(), azimuth.sin(), elevation.clamp(-0.6, 0.6).tan()], -1)
    pixels = frame.pixels_of(frame.eye + rays.flatten(0, 1))[0] / torch.tensor(frame.window[2:])
    small = resize(frame.image, THUMBNAIL, THUMBNAIL // 2) / 255
    seen = _light(sample(small, pixels * torch.tensor([THUMBNAIL, THUMBNAIL // 2]))).view(3, HEIGHT, WIDTH)

    tint = torch.tensor(CLEAR_TINT) ** clear
    seen = seen * tint[:, None, None] ** (LOW_SKY_TINT * ramp(seen.amin(0), 1, OVEREXPOSURE) * (elevation > 0))

    shown = F.pad(_sky_pixels(frame), (0, FEWEST_PIXELS), value=min(SKY_OVER_GROUND * lit_ground, 1))
    sky = _light(shown).mean() * tint[:, None, None] ** (1 + elevation) * (1 - ZENITH_DIMMING * (elevation - SKYLINE))
    # Paint looks glossy only if it mirrors edges, so the unseen skyline is made up rather than smoothed over.
    skyline = SKYLINE + sum(height * (count * x * math.tau + count).sin() for count, height in ROOFS)
    return torch.lerp(seen, sky, ramp(elevation - skyline, -0.02, 0.02))
