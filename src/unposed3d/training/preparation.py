"""Everything that is computed once per car before training, in the order it is needed."""

from __future__ import annotations

import random
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

from unposed3d.body import Shape
from unposed3d.datasets import PosedCar
from unposed3d.training.cache import CarCache, Record
from unposed3d.training.config import TrainConfig
from unposed3d.training.encoding import encode_car, encode_catalogue_model
from unposed3d.training.fits import fit_car
from unposed3d.training.glimpses import glimpse_car
from unposed3d.training.labelling import PartLabeller
from unposed3d.training.redrawing import redraw
from unposed3d.training.seeding import seeded
from unposed3d.training.textures import tidy_texture

LABELLER_CARS = 80


class Preparation:
    """Nothing made for a training car depends on a car outside `training_cars`."""

    def __init__(self, folder: Path, config: TrainConfig, training_cars: Sequence[PosedCar]) -> None:
        self.config, self.training_cars = config, training_cars
        self.trained_on = {car.name for car in training_cars}
        self.fits = CarCache(folder / "fits", fit_car, config.seed)
        self.textures = CarCache(folder / "textures", self._tidy, config.seed)
        self.encoded = CarCache(folder / "encoded", self._encode, config.seed)
        self.glimpses = CarCache(folder / "glimpses", self._glimpse, config.seed)
        self.catalogue = CarCache(
            folder / "catalogue", partial(encode_catalogue_model, config=config.model), config.seed
        )

    def shape(self, car: PosedCar) -> Shape:
        return Shape(self.fits[car]["shape"])

    @cached_property
    def _labeller(self) -> PartLabeller:
        with seeded(self.config.seed, "labeller"):
            return PartLabeller(
                [self.fits[car] for car in self.training_cars[:LABELLER_CARS]], self.config.model.encoder
            )

    def _tidy(self, car: PosedCar) -> Record:
        return tidy_texture(self.fits[car], self._labeller(self.fits[car]))

    def _encode(self, car: PosedCar) -> Record:
        config = self.config
        if not config.model.surface:
            return encode_car(car, config.model, config.target_width)
        others = random.choices(self.training_cars, k=config.redrawn_takes if car.name in self.trained_on else 0)
        redrawn = [redraw(self.textures[car], self.shape(other), config.views_per_take) for other in others]
        return encode_car(car, config.model, config.target_width, self.shape(car), redrawn)

    def _glimpse(self, car: PosedCar) -> Record:
        return glimpse_car(car, self.shape(car), self.encoded[car], self.config.model)
