"""What one or a few of a car's photos show of its atlas: the painter's training inputs."""

from __future__ import annotations

import random

import torch

from unposed3d.body import Shape, Surface
from unposed3d.body.space import denting_modes
from unposed3d.geometry import Cameras
from unposed3d.model.config import ModelConfig
from unposed3d.model.lifting import lift_features
from unposed3d.model.painter import describe_surface
from unposed3d.reconstruction.appearance.evidence import fuse, stack, unproject
from unposed3d.training.cache import KnownCar, Record

GROUP_SIZES = (2, 2, 3, 4, 4, 4, 6, 8)
SHAPE_ERRORS = (0.004, 0.015)  # metres; a slightly wrong shape teaches that glancing views mislead


def glimpse_car(car: KnownCar, shape: Shape, encoded: Record, config: ModelConfig) -> Record:
    """Every single view, then some groups of views."""
    dents = denting_modes(shape, 1.0, shortest=0.6)
    surfaces = [Surface.of(Shape(shape.vector + error * torch.randn(len(dents)) @ dents)) for error in SHAPE_ERRORS]
    singles = [unproject(random.choice(surfaces), frame.load()) for frame in car.frames]
    count = len(singles)
    groups = [[index] for index in range(count)]
    for size in GROUP_SIZES:
        start, evenly = random.randrange(count), size > 2 and random.random() < 0.7
        spread = [(start + index * count // size) % count for index in range(size)]
        groups.append(spread if evenly else random.choices(range(count), k=size))

    surface = Surface.of(shape)
    crops = Cameras(encoded["world_to_camera"], encoded["intrinsics"], config.crop_width, config.crop_height)
    fused = stack([fuse(stack([singles[index] for index in group])) for group in groups])
    return {
        "views": torch.tensor([len(group) for group in groups]),
        "evidence": torch.cat([fused.colors, fused.quality], 2).mul_(255).round_().byte(),
        "features": torch.stack([lift_features(surface, encoded["features"][g], crops[g]) for g in groups]).half(),
        "geometry": describe_surface(surface).half(),
        "points": surface.points.movedim(-1, 0),
        "normals": surface.normals.movedim(-1, 0),
        "exists": surface.exists,
    }
