"""Thumbnails to train on: masked photos, and drawings of assets with their normals and parts."""

from __future__ import annotations

import math
import random
from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.asset.viewing import cameras_around
from unposed3d.body.parts import Part
from unposed3d.photos import load_photo
from unposed3d.render import composite, project
from unposed3d.scene.harmonizing.teacher_inputs import car_thumbnail, scene_thumbnail
from unposed3d.scene.harmonizing.tokens import surface_normals

DRAWING_SIZE = (144, 96)
VIEWS = 6
CUT_OUT_WHITE = 0.96  # a photo whose background is this bright throughout is an advertiser's cut-out


def photo_thumbnails(photo: Path) -> tuple[Tensor, Tensor] | None:
    """Of the car and the scene in a photo that has a `.mask.png` beside it. None if no real scene shows."""
    image, mask = load_photo(photo).pixels / 255, load_photo(photo.with_suffix(".mask.png")).pixels[0] / 255
    if not 0.1 < mask.mean() < 0.92 or image[:, mask < 0.5].median() > CUT_OUT_WHITE:
        return None
    return car_thumbnail(image, mask), scene_thumbnail(image, mask)


def drawings(vehicle: Vehicle) -> Tensor:
    """Car thumbnails [VIEWS, 10, H, W] from all round: colour, normal, paint, glass, gloss and weight."""
    assert vehicle.body
    parts = vehicle.body.parts
    finish = torch.stack([parts == Part.PAINT, parts == Part.GLASS, parts <= Part.LAMP], -1).float()
    angles = [(360 * (view + random.random()) / VIEWS, 1 + 20 * random.random() ** 2) for view in range(VIEWS)]
    cameras, normals, thumbnails = cameras_around(vehicle, angles, *DRAWING_SIZE), surface_normals(vehicle), []
    for view, (azimuth, _) in enumerate(angles):
        cos, sin = math.cos(math.radians(azimuth)), math.sin(math.radians(azimuth))
        turned = normals @ torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        projected = project(vehicle.splats, cameras[view])
        drawn = [composite(replace(projected, colors=values)) for values in (projected.colors, turned, finish)]
        layers = torch.cat([each.color for each in drawn]) / drawn[0].alpha.clamp_min(1e-3)
        thumbnail = car_thumbnail(layers, drawn[0].alpha)
        thumbnail[:3], thumbnail[3:6] = thumbnail[:3].clamp(0, 1), F.normalize(thumbnail[3:6], dim=0)
        thumbnails.append(thumbnail)
    return torch.stack(thumbnails)
