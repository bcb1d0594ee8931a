"""Building one car, with pictures of the photos that it came from."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from unposed3d.asset import Vehicle
from unposed3d.datasets import Car, Observation
from unposed3d.geometry.cameras import azimuth_error
from unposed3d.library.crops import Crop, to_jpeg
from unposed3d.library.flipping import flipped
from unposed3d.model.encoder import PATCH, encode_images
from unposed3d.model.weights import load_model
from unposed3d.photos import CarFinder, Photo, Sighting
from unposed3d.reconstruction import reconstruct
from unposed3d.runtime.errors import ModelError, NoVehicleError

BACKWARDS = 135  # degrees from the labelled direction

_LOADING = threading.Lock()


@dataclass(frozen=True)
class Settings:
    refine: bool = True
    keep_plates: bool = False
    model: Path | None = None
    sha256: str = ""  # of the weights, which another machine must have too

    @staticmethod
    def of(refine: bool, keep_plates: bool, model: Path | None) -> Settings:
        return Settings(refine, keep_plates, model and model.absolute(), load_model(model).sha256)


@dataclass(frozen=True)
class Built:
    vehicle: Vehicle
    photos: tuple[bytes, ...]  # a small JPEG of the car in each photo
    flipped: bool = False


@dataclass(frozen=True)
class _Witness(CarFinder):
    """A finder that keeps a picture of each car it finds, which for a video exists nowhere else."""

    on_found: Callable[[int], None] = lambda count: None
    crops: list[Crop] = field(default_factory=list)

    def find(self, photo: Photo, *args: Any, **kwargs: Any) -> Sighting:
        sighting = super().find(photo, *args, **kwargs)
        self.crops.append(Crop.of(sighting))
        self.on_found(len(self.crops))
        return sighting


def build(
    car: Car, settings: Settings, on_found: Callable[[int], None] = lambda count: None, *, blur_photos: bool = True
) -> Built:
    """Reconstruct the car from all its frames. Several threads may do so at once.

    `on_found` hears in how many photos the car has been found so far. Photos are never blurred if plates are kept.
    """

    def known(name: str) -> list[Any] | None:
        values = [getattr(frame, name) for frame in car.frames]
        return values if any(value is not None for value in values) else None

    _load_models(car, settings)
    witness = _Witness(on_found=on_found)
    vehicle = reconstruct(
        [frame.photo for frame in car.frames],
        boxes=known("box"),
        masks=known("mask"),
        intrinsics=known("intrinsics"),
        distortion=known("distortion"),
        size=None if car.size is None else tuple(car.size.tolist()),
        refine=settings.refine,
        model=settings.model,
        keep_plates=settings.keep_plates,
        finder=witness,
    )
    used = {camera.photo for camera in vehicle.cameras}
    crops = [crop for crop in witness.crops if crop.photo in used]
    photos = tuple(
        to_jpeg(crop.without_plates(vehicle, camera) if blur_photos and not settings.keep_plates else crop.image)
        for crop, camera in zip(crops, vehicle.cameras, strict=False)
    )
    backwards = faces_backwards(vehicle, car.frames)
    return Built(flipped(vehicle) if backwards else vehicle, photos, backwards)


def _load_models(car: Car, settings: Settings) -> None:
    """Before any thread uses them: two would each load a copy, and loading changes PyTorch's global defaults."""
    with _LOADING:
        model = load_model(settings.model)
        if model.sha256 != settings.sha256:
            raise ModelError("the weights have changed since the start, or a worker has other ones than this machine")
        _load_encoder(model.config.encoder)
        if any(frame.mask is None for frame in car.frames):
            _load_finder()


@functools.cache
def _load_encoder(name: str) -> None:
    encode_images(name, torch.zeros(1, 3, PATCH, PATCH))


@functools.cache
def _load_finder() -> None:
    with suppress(NoVehicleError):
        CarFinder().find(Photo("blank", torch.zeros(3, 64, 64, dtype=torch.uint8)), box=(16, 16, 48, 48))


def faces_backwards(vehicle: Vehicle, frames: Sequence[Observation]) -> bool:
    """Whether most labelled poses put the camera on the other side of the car."""
    if len(frames) != len(vehicle.cameras):
        return False
    errors = [
        azimuth_error(found.camera, replace(found.camera, world_to_camera=frame.pose))
        for found, frame in zip(vehicle.cameras, frames, strict=True)
        if frame.pose is not None
    ]
    return bool(errors) and bool(torch.stack(errors).median() > BACKWARDS)
