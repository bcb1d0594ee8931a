"""The painter's training cars: a shape, photos whose cameras line up with it, and a reference for what none shows."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from unposed3d.body import Shape, Surface
from unposed3d.geometry import Cameras
from unposed3d.geometry.cameras import azimuth_error
from unposed3d.geometry.views import View
from unposed3d.model.weights import Model
from unposed3d.reconstruction.appearance.evidence import fuse, stack, unproject
from unposed3d.reconstruction.appearance.paint import draft_atlas
from unposed3d.reconstruction.encoding import encode
from unposed3d.reconstruction.shape.occlusion import with_hidden_parts
from unposed3d.reconstruction.shape.predict import predict
from unposed3d.reconstruction.shape.refine import centred, refine_geometry
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.choosing import evenly_spread
from unposed3d.training.cache import CarCache, Loadable, Record
from unposed3d.training.config import TrainConfig
from unposed3d.training.painter.outlines import OutlinedPhoto
from unposed3d.training.unposed import held_out_numbers

MOST_PHOTOS = 8
WRONG_WAY = 30  # degrees from a labelled azimuth
POOR_FIT = 0.04  # metres between the car's rim and a photo's outline
LEAST_HEIGHT = 64  # pixels of a car's sharpest photo; a smaller one has no detail to teach
TRIES = 30  # to draw a car that will do


class TrainingPhoto(Loadable, Protocol):
    @property
    def focal_known(self) -> bool: ...

    @property
    def posed(self) -> bool: ...


class TrainingCar(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def frames(self) -> Sequence[TrainingPhoto]: ...


class CarSet(Protocol):
    @property
    def photos(self) -> int: ...

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> TrainingCar: ...


@dataclass(frozen=True)
class FittedPhoto:
    photo: Loadable
    world_to_camera: Tensor
    intrinsics: Tensor

    def load(self) -> View:
        view = self.photo.load()
        camera = replace(view.camera, world_to_camera=self.world_to_camera, intrinsics=self.intrinsics)
        return replace(view, camera=camera)


@dataclass(frozen=True)
class PainterCar:
    shape: Shape
    photos: Sequence[Loadable]
    features: Tensor  # [photos, tokens, C]
    reference: Record  # its `texture`, `parts` and `paint`; `outlined` is where the parts are known for sure


@torch.no_grad()
def fit_unposed(car: TrainingCar, start: Model) -> Record:
    """As `reconstruct` fits it. Labelled poses are pixels off, so they only tell which fits to leave out."""
    numbers = evenly_spread(list(range(len(car.frames))), MOST_PHOTOS)
    frames = [car.frames[number] for number in numbers]
    views = [frame.load() for frame in frames]
    shots = [Shot.of_view(view, frame.focal_known) for view, frame in zip(views, frames, strict=True)]
    encoded = encode(start, shots)
    coarse = predict(start, shots, encoded)
    assert coarse.shape
    shots = [replace(shot, view=with_hidden_parts(shot.view, coarse.splats)[0]) for shot in coarse.shots]
    shape, shots = refine_geometry(coarse.shape, shots, start.shape_space.modes, False)
    shape, shots = centred(shape.with_wheels_covered(), shots)
    cameras = Cameras.stack([shot.view.camera for shot in shots])
    sound = [
        shot.misfit < POOR_FIT and not (frame.posed and azimuth_error(shot.view.camera, view.camera) > WRONG_WAY)
        for shot, frame, view in zip(shots, frames, views, strict=True)
    ]
    return {
        "shape": shape.vector,
        "photos": torch.tensor(numbers),
        "sound": torch.tensor(sound),
        "world_to_camera": cameras.world_to_camera,
        "intrinsics": cameras.intrinsics,
        "features": encoded.features.half(),
    }


class FittedSets:
    """Stage 2's cars. Each is fitted when first drawn, and its reference is what the starting model makes of it."""

    def __init__(self, sets: Sequence[CarSet], start: Model, config: TrainConfig, cache: Path) -> None:
        self.sets, self.start, self.every = sets, start, config.hold_out_every
        self.fits = CarCache(cache / "unposed_fits", partial(fit_unposed, start=start), config.seed)
        self.references = CarCache(cache / "references", self._reference, config.seed)

    def fit(self, car: TrainingCar) -> tuple[Shape, list[FittedPhoto], Tensor]:
        """The car's shape, and its sound photos with their features; or all of them, if none is sound."""
        fit = self.fits[car]
        kept = fit["sound"] | ~fit["sound"].any()
        rows = zip(fit["photos"][kept].tolist(), fit["world_to_camera"][kept], fit["intrinsics"][kept], strict=True)
        photos = [FittedPhoto(car.frames[number], pose, lens) for number, pose, lens in rows]
        return Shape(fit["shape"]), photos, fit["features"][kept]

    @torch.no_grad()
    def _reference(self, car: TrainingCar) -> Record:
        shape, photos, features = self.fit(car)
        surface, views = Surface.of(shape), [photo.load() for photo in photos]
        seen = fuse(stack([unproject(surface, view) for view in views]))
        draft = draft_atlas(self.start, surface, seen, views, features.float())
        reference = {"texture": draft.invented, "parts": draft.part_logits.softmax(0), "paint": draft.paint}
        if isinstance(photo := car.frames[0], OutlinedPhoto):
            reference["parts"], reference["outlined"] = photo.correct(reference["parts"], surface, views[0])
        return {name: values.half() for name, values in reference.items()}

    def _ready(self, car: TrainingCar) -> PainterCar:
        return PainterCar(*self.fit(car), self.references[car])

    def will_do(self, car: TrainingCar) -> bool:
        tall = any(frame.load().car_height >= LEAST_HEIGHT for frame in reversed(car.frames))
        return tall and bool(self.fits[car]["sound"].any())

    def draw(self) -> PainterCar:
        """A large set gets more turns than a small one, but not in proportion. Cars with several photos get more."""
        cars = random.choices(self.sets, [cars.photos / math.sqrt(len(cars)) for cars in self.sets])[0]
        held_out, tries = held_out_numbers(len(cars), self.every), 0
        while True:
            if (index := random.randrange(len(cars))) not in held_out:
                tries += 1
                if tries == TRIES or self.will_do(cars[index]):
                    return self._ready(cars[index])

    def held_out(self, most: int) -> list[PainterCar]:
        """Up to `most` of each set, or its first car if none of them will do."""
        chosen = []
        for cars in self.sets:
            usable = filter(self.will_do, (cars[index] for index in held_out_numbers(len(cars), self.every)))
            chosen += [car for _, car in zip(range(most), usable, strict=False)] or [cars[0]]
        return list(map(self._ready, chosen))
