"""The network's training views, cropped and run through the frozen encoder once.

A car's views come in takes. Take 0 is its photos, take 1 their mirror images, and the rest are redrawn.
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import replace

import roma
import torch
from torch import Tensor

from unposed3d.body import Shape
from unposed3d.datasets.catalogue import CatalogueModel
from unposed3d.geometry import Cameras
from unposed3d.geometry.cameras import guessed_camera
from unposed3d.geometry.images import resize
from unposed3d.geometry.views import View, close_up
from unposed3d.model.config import ModelConfig
from unposed3d.model.crops import crop
from unposed3d.model.encoder import encode_crops
from unposed3d.photos import load_mask, load_photo
from unposed3d.photos.degrading import degraded, log_uniform
from unposed3d.training.augmentation import random_tint
from unposed3d.training.cache import KnownCar, Record

PHOTO_TAKES = 2
ENCODER_BATCH = 8
DEGRADED_SHARE = 0.75  # of the views outside take 0
CATALOGUE_PHOTOS = 20  # of each model


def roughened(view: View, config: ModelConfig, degrade: bool = True) -> View:
    """The crop of a view as a worse photographer might have taken it."""
    roll = roma.rotvec_to_rotmat(torch.tensor([0, 0, random.gauss(0, 0.035)]))
    view = crop(degraded(view) if degrade else view, config.crop_width, config.crop_height, roll)
    return view if degrade else replace(view, image=(view.image ** log_uniform(0.8, 1.35) * random_tint()).clamp(0, 1))


def encode_views(crops: Sequence[View], config: ModelConfig) -> Record:
    batches = (crops[start : start + ENCODER_BATCH] for start in range(0, len(crops), ENCODER_BATCH))
    cameras = Cameras.stack([view.camera for view in crops])
    return {
        "features": torch.cat([encode_crops(config.encoder, batch).half() for batch in batches]),
        "world_to_camera": cameras.world_to_camera,
        "intrinsics": cameras.intrinsics,
    }


def as_targets(crops: Sequence[View], width: int) -> Tensor:
    """Small uint8 images [V, 5, H, W] of each crop's colours on white, mask and hidden share."""
    layers = (replace(view, image=view.on_white()).layers for view in crops)
    height = width * crops[0].camera.height // crops[0].camera.width
    return (255 * torch.stack([resize(each, width, height) for each in layers])).round().byte()


def encode_car(
    car: KnownCar,
    config: ModelConfig,
    target_width: int,
    fit: Shape | None = None,
    redrawn: Sequence[tuple[Shape, list[View]]] = (),
) -> Record:
    photos = [frame.load() for frame in car.frames]
    takes = [photos, [view.flipped() for view in photos], *(views for _, views in redrawn)]
    crops = [crop(view, config.crop_width, config.crop_height) for view in photos]
    targets = list(crops)
    for view in (view for take in takes[1:] for view in take):
        crops.append(roughened(view, config, random.random() < DEGRADED_SHARE))
        targets.append(view.reframed(crops[-1].camera))  # a target shows what the input's obstacles hide
    record = encode_views(crops, config) | {
        "take": torch.tensor([number for number, take in enumerate(takes) for _ in take]),
        "targets": as_targets(targets, target_width)[:, :4],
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
    return encode_views(crops, config) | {"size": entry.size}
