"""The network's training views, cropped and run through the frozen encoder once.

A car's views come in takes. Take 0 is its photos, take 1 their mirror images, and the rest are redrawn.
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import replace

import roma
import torch

from unposed3d.body import Shape
from unposed3d.datasets import PosedCar
from unposed3d.datasets.catalogue import CatalogueModel
from unposed3d.geometry import Cameras
from unposed3d.geometry.cameras import guessed_camera
from unposed3d.geometry.images import resize
from unposed3d.geometry.views import View, close_up
from unposed3d.model.config import ModelConfig
from unposed3d.model.crops import crop
from unposed3d.model.encoder import encode_crops
from unposed3d.photos import load_mask, load_photo
from unposed3d.training.cache import Record
from unposed3d.training.looks import log_uniform, random_tint

PHOTO_TAKES = 2
ENCODER_BATCH = 8
CATALOGUE_PHOTOS = 20  # of each model


def _roughened(view: View, config: ModelConfig) -> View:
    """The crop of a view as a worse photographer might have taken it."""
    roll = roma.rotvec_to_rotmat(torch.tensor([0, 0, random.gauss(0, 0.035)]))
    view = crop(view, config.crop_width, config.crop_height, roll)
    image = view.image ** log_uniform(0.8, 1.35) * random_tint()
    if random.random() < 0.3:
        shrink = log_uniform(0.25, 0.8)
        small = resize(image, round(config.crop_width * shrink), round(config.crop_height * shrink))
        image = resize(small + 0.02 * torch.randn_like(small), config.crop_width, config.crop_height)
    return replace(view, image=image.clamp(0, 1))


def encode_car(
    car: PosedCar,
    config: ModelConfig,
    target_width: int,
    fit: Shape | None = None,
    redrawn: Sequence[tuple[Shape, list[View]]] = (),
) -> Record:
    photos = [frame.load() for frame in car.frames]
    takes = [[crop(view, config.crop_width, config.crop_height) for view in photos]]
    for views in ([view.flipped() for view in photos], *(views for _, views in redrawn)):
        takes.append([_roughened(view, config) for view in views])
    crops = [view for take in takes for view in take]
    batches = (crops[start : start + ENCODER_BATCH] for start in range(0, len(crops), ENCODER_BATCH))
    target_size = (target_width, target_width * config.crop_height // config.crop_width)
    targets = torch.stack([resize(torch.cat([view.on_white(), view.mask[None]]), *target_size) for view in crops])
    cameras = Cameras.stack([view.camera for view in crops])
    record = {
        "take": torch.tensor([number for number, take in enumerate(takes) for _ in take]),
        "features": torch.cat([encode_crops(config.encoder, batch).half() for batch in batches]),
        "targets": (255 * targets).round().byte(),
        "world_to_camera": cameras.world_to_camera,
        "intrinsics": cameras.intrinsics,
        "sizes": car.size.expand(PHOTO_TAKES, 3),
    }
    if fit is not None:
        shapes = Shape(torch.stack([fit.vector] * PHOTO_TAKES + [shape.vector for shape, _ in redrawn]))
        record |= {"shapes": shapes.vector, "sizes": shapes.size * car.size / fit.size}
    return record


def encode_catalogue_model(entry: CatalogueModel, config: ModelConfig) -> Record:
    crops = []
    for path in entry.photos[:CATALOGUE_PHOTOS]:
        photo = load_photo(path)
        camera = guessed_camera(photo.width, photo.height)
        view = close_up(photo.pixels, load_mask(path.with_suffix(".mask.png"), photo), camera)
        crops.append(crop(view, config.crop_width, config.crop_height))
    intrinsics = torch.stack([view.camera.intrinsics for view in crops])
    return {"features": encode_crops(config.encoder, crops).half(), "intrinsics": intrinsics, "size": entry.size}
