"""Building one car, with pictures of the photos that it came from."""

from __future__ import annotations

import hashlib
import io
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from unposed3d.asset import Vehicle
from unposed3d.datasets import Car, Frame
from unposed3d.geometry.cameras import azimuth_error
from unposed3d.library.flipping import flipped
from unposed3d.model.weights import load_model
from unposed3d.photos import CarFinder, Photo, Sighting
from unposed3d.reconstruction import reconstruct
from unposed3d.runtime.errors import ModelError

THUMBNAIL, THUMBNAIL_MARGIN = (480, 320), 0.1
BACKWARDS = 135  # degrees from the labelled direction
SAMPLED_BYTES = 1 << 16

# Models are loaded once for each process, and one car already uses all its cores.
_ONE_AT_A_TIME = threading.Lock()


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
    pictures: list[tuple[str, bytes]] = field(default_factory=list)

    def find(self, photo: Photo, *args: Any, **kwargs: Any) -> Sighting:
        sighting = super().find(photo, *args, **kwargs)
        self.pictures.append((photo.name, _thumbnail(sighting)))
        self.on_found(len(self.pictures))
        return sighting


def build(car: Car, settings: Settings, on_found: Callable[[int], None] = lambda count: None) -> Built:
    """Reconstruct the car from all its frames. `on_found` hears in how many photos it has been found so far."""

    def known(name: str) -> list[Any] | None:
        values = [getattr(frame, name) for frame in car.frames]
        return values if any(value is not None for value in values) else None

    witness = _Witness(on_found=on_found)
    with _ONE_AT_A_TIME:
        if load_model(settings.model).sha256 != settings.sha256:
            raise ModelError("the weights have changed since the start, or a worker has other ones than this machine")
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
    photos = tuple(picture for name, picture in witness.pictures if name in used)
    backwards = faces_backwards(vehicle, car.frames)
    return Built(flipped(vehicle) if backwards else vehicle, photos, backwards)


def faces_backwards(vehicle: Vehicle, frames: Sequence[Frame]) -> bool:
    """Whether most labelled poses put the camera on the other side of the car."""
    if len(frames) != len(vehicle.cameras):
        return False
    errors = [
        azimuth_error(found.camera, replace(found.camera, world_to_camera=frame.pose))
        for found, frame in zip(vehicle.cameras, frames, strict=True)
        if frame.pose is not None
    ]
    return bool(errors) and bool(torch.stack(errors).median() > BACKWARDS)


def digest(car: Car, settings: Settings) -> str:
    """A text that changes with the car's photos, labels or settings, but not when its files are copied or moved."""
    frames = [
        (_sample(frame.photo), frame.mask and _sample(frame.mask), frame.box, frame.distortion) for frame in car.frames
    ]
    numbers = [car.size, *(matrix for frame in car.frames for matrix in (frame.intrinsics, frame.pose))]
    rounded = [f"{value:z.2f}" for tensor in numbers if tensor is not None for value in tensor.flatten().tolist()]
    facts = (frames, rounded, settings.refine, settings.keep_plates, settings.sha256)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _sample(path: Path) -> tuple[int, str] | None:
    """A file's size and the hash of its start, so that resuming doesn't read the whole fleet again."""
    try:
        with path.open("rb") as file:
            return path.stat().st_size, hashlib.sha256(file.read(SAMPLED_BYTES)).hexdigest()
    except OSError:  # building it names the cause
        return None


def _thumbnail(sighting: Sighting) -> bytes:
    x0, y0, x1, y1 = sighting.box
    margin = round(THUMBNAIL_MARGIN * max(x1 - x0, y1 - y0))
    crop = sighting.photo.pixels[:, max(y0 - margin, 0) : y1 + margin, max(x0 - margin, 0) : x1 + margin]
    image, file = Image.merge("RGB", [Image.fromarray(channel.numpy()) for channel in crop]), io.BytesIO()
    image.thumbnail(THUMBNAIL)
    image.save(file, "JPEG", quality=85)
    return file.getvalue()
