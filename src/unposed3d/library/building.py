"""Building one car, with pictures of the photos that it came from."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from unposed3d.asset import Vehicle
from unposed3d.datasets import Car
from unposed3d.library.crops import crop_jpeg
from unposed3d.model.encoder import PATCH, encode_images
from unposed3d.model.weights import load_model
from unposed3d.photos import CarFinder
from unposed3d.reconstruction import reconstruct_observations
from unposed3d.runtime.errors import ModelError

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
    flipped: bool = False  # by whoever reviewed it


def build(car: Car, settings: Settings, on_searched: Callable[[int], None] = lambda count: None) -> Built:
    """Reconstruct the car from all its frames. Several threads may do so at once.

    `on_searched` hears how many photos have been searched so far.
    """
    _load_models(settings)
    result = reconstruct_observations(
        car.frames,
        size=None if car.size is None else tuple(car.size.tolist()),
        category=car.category,
        refine=settings.refine,
        model=settings.model,
        keep_plates=settings.keep_plates,
        on_searched=on_searched,
    )
    vehicle = result.vehicle
    pairs = zip(result.sightings, vehicle.cameras, strict=False)
    photos = tuple(crop_jpeg(sighting, bool(camera.left_out)) for sighting, camera in pairs)
    return Built(vehicle, photos)


def _load_models(settings: Settings) -> None:
    """Before any thread uses them: two would each load a copy, and loading changes PyTorch's global defaults."""
    with _LOADING:
        model = load_model(settings.model)
        if model.sha256 != settings.sha256:
            raise ModelError("the weights have changed since the start, or a worker has other ones than this machine")
        _load_encoder(model.config.encoder)
        CarFinder().load()


@functools.cache
def _load_encoder(name: str) -> None:
    encode_images(name, torch.zeros(1, 3, PATCH, PATCH))
