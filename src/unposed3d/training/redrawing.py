"""New posed views of a fitted car, with other proportions, paint, light, lenses and camera heights."""

from __future__ import annotations

import math
import random

import torch
from torch import Tensor

from unposed3d.body import Shape, Surface, grid, to_splats
from unposed3d.geometry import Cameras, Splats, orbit
from unposed3d.geometry.views import View, windowed
from unposed3d.photos.degrading import log_uniform
from unposed3d.render import render
from unposed3d.training.augmentation import Relighting
from unposed3d.training.cache import Record

IMAGE_SIZE = (272, 176)
COMPACT_SHARE = 0.6  # of the takes of cars short enough to pass for small European ones once shrunk
COMPACT_LENGTHS, COMPACTED_FROM = (3.55, 4.3), 4.75  # metres


def _random_camera(shape: Shape, azimuth: float) -> Cameras:
    length, _, height = shape.size.tolist()
    distance = length / 2 + (log_uniform(2, 7) if random.random() < 0.55 else log_uniform(7, 40))
    if random.random() < 0.7:
        elevation = math.asin((random.uniform(0.4, 2.3) - height / 2) / distance)
    else:
        elevation = math.radians(random.uniform(8, 45))
    pose = orbit(torch.tensor(azimuth), torch.tensor(elevation), distance, torch.tensor([0, 0, height / 2]))
    camera = Cameras(pose, torch.eye(3), 1, 1)
    low, high = camera.project(grid.both_sides(shape.shell).flatten(0, 2))[0].aminmax(dim=0)
    margins = torch.tensor([[-0.09, -0.06], [0.09, 0.25]])
    return windowed(camera, (torch.stack([low, high]) + margins * (high - low)).flatten(), *IMAGE_SIZE)


def _draw(splats: Splats, camera: Cameras) -> View:
    drawn = render(splats, camera, background=random.uniform(0.2, 0.9))
    return View(drawn.color.clamp(0, 1), (2 * drawn.alpha - 1).clamp_min(0), camera)


def _compacted(shape: Shape) -> Shape:
    """Shorter and narrower, with small wheels and about as tall as a hatchback or a small van."""
    length, _, height = shape.size.tolist()
    new_length = min(length, max(0.84 * length, random.uniform(*COMPACT_LENGTHS)))
    width = 1.68 + 0.15 * (new_length - 3.8) + random.gauss(0, 0.025)
    new_height = height - random.uniform(0.3, 0.8) * max(0, height - 1.47)
    compact = shape.stretched(torch.tensor([new_length, width, new_height]) / shape.size)
    compact.wheels[:, 2].clamp_(max=random.uniform(0.285, 0.32))
    return compact


def redraw(car: Record, other: Shape, count: int) -> tuple[Shape, list[View]]:
    """`count` views all round a car whose shape leans a little towards `other`."""
    stretch: Tensor = torch.randn(3) * torch.tensor([0.035, 0.015, 0.035])
    shape = Shape(torch.lerp(car["shape"], other.vector, random.uniform(-0.1, 0.3)))
    shape = shape.stretched((stretch - stretch.mean()).exp())
    if shape.size[0] < COMPACTED_FROM and random.random() < COMPACT_SHARE:
        shape = _compacted(shape)
    surface = Surface.of(shape)
    look = Relighting.random(car["paint"], car["parts"].float(), surface.normals.movedim(-1, 0))
    splats = to_splats(surface, look(car["texture"].float()))
    azimuths = [(index + random.random()) * 2 * math.pi / count for index in range(count)]
    return shape, [_draw(splats, _random_camera(shape, azimuth)) for azimuth in azimuths]
