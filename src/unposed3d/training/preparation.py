"""Everything that is computed once per car before training, in the order it is needed."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

import torch
from accelerate import Accelerator

from unposed3d.body import Shape
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.seeding import seeded
from unposed3d.training.cache import CarCache, KnownCar, Record
from unposed3d.training.config import TrainConfig
from unposed3d.training.encoding import encode_car, encode_catalogue_model
from unposed3d.training.fits import fit_car
from unposed3d.training.painter.cars import PainterCar
from unposed3d.training.painter.labelling import PartLabeller
from unposed3d.training.painter.textures import tidy_texture
from unposed3d.training.redrawing import redraw
from unposed3d.training.stage1 import rarity

LABELLER_CARS = 80


def split_cars(cars: Sequence[KnownCar], hold_out_every: int) -> tuple[list[KnownCar], list[KnownCar]]:
    """The cars to train on, and those to watch: the held-out ones, if there are any."""
    if twice := [name for name, count in Counter(car.name for car in cars).items() if count > 1]:
        raise InputError(f"two posed cars are named {twice[0]}; rename one")
    held_out = range(0, len(cars), hold_out_every) if hold_out_every > 1 and len(cars) > 1 else range(0)
    training = [car for index, car in enumerate(cars) if index not in held_out]
    return training, [cars[index] for index in held_out] or training


class Preparation:
    """Nothing made for a training car depends on a car outside `training_cars`."""

    def __init__(self, folder: Path, config: TrainConfig, training_cars: Sequence[KnownCar]) -> None:
        self.config, self.training_cars = config, training_cars
        self.trained_on = {car.name for car in training_cars}
        self.fits = CarCache(folder / "fits", fit_car, config.seed)
        self.textures = CarCache(folder / "textures", self._tidy, config.seed)
        self.encoded = CarCache(folder / "encoded", self._encode, config.seed)
        self.catalogue = CarCache(
            folder / "catalogue", partial(encode_catalogue_model, config=config.model), config.seed
        )

    @staticmethod
    def fill(accelerator: Accelerator, cars: Sequence[KnownCar], *caches: CarCache[KnownCar]) -> None:
        """Fill each cache in turn, with the cars shared out among the processes."""
        for cache in caches if cars else ():
            cache.fill(cars[accelerator.process_index :: accelerator.num_processes])
            accelerator.wait_for_everyone()

    def for_network(self, cars: Sequence[KnownCar]) -> list[Record]:
        return [self.encoded[car] for car in cars]

    def for_painter(self, car: KnownCar) -> PainterCar:
        features = self.encoded[car]["features"][: len(car.frames)]
        return PainterCar(self.shape(car), car.frames, features, self.textures[car])

    def draw_for_painter(self) -> PainterCar:
        return self.for_painter(random.choices(self.training_cars, self._rarity)[0])

    @cached_property
    def _rarity(self) -> list[float]:
        return rarity(torch.stack([car.size for car in self.training_cars]))

    def shape(self, car: KnownCar) -> Shape:
        return Shape(self.fits[car]["shape"])

    @cached_property
    def _labeller(self) -> PartLabeller:
        with seeded(self.config.seed, "labeller"):
            return PartLabeller(
                [self.fits[car] for car in self.training_cars[:LABELLER_CARS]], self.config.model.encoder
            )

    def _tidy(self, car: KnownCar) -> Record:
        return tidy_texture(self.fits[car], self._labeller(self.fits[car]))

    def _encode(self, car: KnownCar) -> Record:
        config = self.config
        if not config.model.surface:
            return encode_car(car, config.model, config.target_width)
        others = random.choices(self.training_cars, k=config.redrawn_takes if car.name in self.trained_on else 0)
        redrawn = [redraw(self.textures[car], self.shape(other), config.views_per_take) for other in others]
        return encode_car(car, config.model, config.target_width, self.shape(car), redrawn)
