"""A run from scratch: prepare the cars, train the network, train the painter, solve the rest, and save."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, cast

import torch

from unposed3d.body import Shape
from unposed3d.datasets import read_posed_cars
from unposed3d.datasets.catalogue import read_catalogue
from unposed3d.datasets.prepared import PreparedSet, is_prepared
from unposed3d.model.encoder import encoder_digest
from unposed3d.model.network import surface_anchors
from unposed3d.model.weights import FILE_NAME, Model
from unposed3d.runtime.digests import digest
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.seeding import seeded
from unposed3d.training.cache import KnownCar
from unposed3d.training.config import TrainConfig
from unposed3d.training.loop import Trainer, make_accelerator
from unposed3d.training.painter.archetypes import learn_archetypes
from unposed3d.training.painter.objective import HELD_OUT_CARS, PainterInTraining, PainterObjective
from unposed3d.training.preparation import Preparation, split_cars
from unposed3d.training.record import claim_run
from unposed3d.training.regression import learn_regressor
from unposed3d.training.stage1 import Stage1


def _posed_cars(folder: Path) -> Sequence[KnownCar]:
    if not is_prepared(folder):
        return read_posed_cars(folder)
    cars = [cast(KnownCar, car) for car in PreparedSet(folder) if car.posed]
    if not cars:
        raise InputError(f"no car in {folder} has a size, and a pose for each photo; training from scratch needs both")
    return cars


def train(
    data: Sequence[Path], out: Path, config: TrainConfig, only: Literal["network", "painter"] | None = None
) -> Path | None:
    """Start or resume the run in `out`. Returns the weights' path, unless `only` left a part untrained."""
    cars = [car for folder in data for car in _posed_cars(folder)]
    training, watched = split_cars(cars, config.hold_out_every)
    catalogue = read_catalogue(Path(config.catalogue), Path(config.specifications)) if config.catalogue else []
    accelerator = make_accelerator()
    with accelerator.main_process_first():
        claim_run(out, config, {"cars": [car.name for car in cars], "contents": digest(cars, catalogue)})

    prepared = Preparation(out / "cache", config, training)
    with seeded(config.seed):
        model = Model(config.model, config.name, config.terms)
    model.encoder_digest = encoder_digest(config.model.encoder)
    if config.model.surface:
        prepared.fill(accelerator, cars, prepared.fits, prepared.textures)
        model.shape_space.learn(Shape(torch.stack([prepared.shape(car).vector for car in training])))
        model.network.anchors = surface_anchors(Shape(model.shape_space.mean))
    prepared.fill(accelerator, cars, prepared.encoded)

    if only != "painter":
        stage1 = Stage1(config, prepared.for_network(training), prepared.for_network(watched))
        Trainer(accelerator, model.network, config.network, out / "network").run(stage1, config.seed)
    if only != "network" and config.model.surface:
        learn_archetypes(model.archetypes, [prepared.textures[car] for car in training])
        held_out = list(map(prepared.for_painter, watched[:HELD_OUT_CARS]))
        painting = PainterObjective(config, model, prepared.draw_for_painter, held_out)
        Trainer(accelerator, PainterInTraining(model), config.painter, out / "painter").run(painting, config.seed)
    if only is not None:
        return None
    if accelerator.is_main_process:
        if config.model.surface:
            prepared.catalogue.fill(catalogue)
            encoded = prepared.for_network(training)
            with seeded(config.seed):
                learn_regressor(
                    model, encoded, [prepared.catalogue[entry] for entry in catalogue], config.typical_length
                )
        model.save(out / FILE_NAME)
    return out / FILE_NAME
