"""Stage 2's cars: drawn from prepared sets of any size, and encoded the first time they are drawn."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from unposed3d.datasets.prepared import PreparedCar, PreparedSet
from unposed3d.geometry import Cameras
from unposed3d.model.camera_head import describe_lens
from unposed3d.model.crops import crop
from unposed3d.model.regressor import summarize
from unposed3d.model.weights import Model
from unposed3d.runtime.precision import autocast
from unposed3d.training.cache import CarCache, Record
from unposed3d.training.config import TrainConfig
from unposed3d.training.encoding import as_targets, encode_views, roughened

MOST_HELD_OUT = 48  # cars of each set


def held_out_numbers(count: int, every: int) -> range:
    """Of the cars of a set of `count`."""
    return range(0, count, every)[:MOST_HELD_OUT] if every > 1 and count > 1 else range(0)


@torch.no_grad()
def encode_unposed(car: PreparedCar, start: Model, target_width: int) -> Record:
    """V clean crops, then a degraded one of each; and what the model that training starts from makes of the car."""
    config, mirror = start.config, random.random() < 0.5
    views = [view.flipped() if mirror else view for view in (frame.load() for frame in car.frames)]
    clean = [crop(view, config.crop_width, config.crop_height) for view in views]
    record = encode_views([*clean, *(roughened(view, config) for view in views)], config)
    focal_known = torch.tensor([frame.focal_known for frame in car.frames])
    features = record["features"][: len(clean)].float()
    lenses = describe_lens(Cameras.stack([view.camera for view in clean]), focal_known)
    with autocast():
        first = start.network(features[:, None], lenses[:, None])
    sizes = start.regressor(summarize(config, features, lenses))[0] if config.surface else first.size
    return record | {
        "targets": as_targets(clean, target_width),
        "focal_known": focal_known,
        "size": sizes.mean(0) if car.size is None else car.size,
        "size_known": torch.tensor(car.size is not None),
        "first_points": first.gaussians.means.mean(0).half(),
        "first_fov": first.cameras.log_fov[:, 0],
    }


@dataclass(frozen=True)
class UnposedCars:
    sets: Sequence[PreparedSet]
    every: int  # of the cars that are held out
    records: CarCache[PreparedCar]

    @staticmethod
    def encoded(sets: Sequence[PreparedSet], start: Model, config: TrainConfig, cache: Path) -> UnposedCars:
        encode = partial(encode_unposed, start=start, target_width=config.target_width)
        return UnposedCars(sets, config.hold_out_every, CarCache(cache / "unposed", encode, config.seed))

    @property
    def with_several_photos(self) -> list[PreparedSet]:
        return [cars for cars in self.sets if cars.photos > len(cars)]

    def held_out(self) -> list[Record]:
        """Or, if no car is held out, the first of each set."""
        chosen = [cars[index] for cars in self.sets for index in held_out_numbers(len(cars), self.every)]
        return [self.records[car] for car in chosen or [cars[0] for cars in self.sets]]

    def draw(self, views: int) -> Record:
        """A random training car. A large set gets more turns than a small one, but not in proportion."""
        sets = self.with_several_photos if views > 1 else self.sets
        cars = random.choices(sets, [math.sqrt(cars.photos) for cars in sets])[0]
        while (index := random.randrange(len(cars))) in held_out_numbers(len(cars), self.every):
            pass
        return self.records[cars[index]]

    def sized(self, most: int, factors: Sequence[Tensor]) -> Iterator[Record]:
        """Training cars of known size, from up to `most` places spread over each set, times that set's factor."""
        for cars, factor in zip(self.sets, factors, strict=True):
            for index in range(0, len(cars), math.ceil(len(cars) / most)):
                if index not in held_out_numbers(len(cars), self.every) and cars[index].size is not None:
                    record = self.records[cars[index]]
                    yield record | {"size": record["size"] * factor}
