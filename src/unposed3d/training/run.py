"""A whole training run: prepare the cars, train the network, train the painter, solve the rest, and save."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Literal

import torch
from accelerate import Accelerator

from unposed3d.body import Shape
from unposed3d.datasets import PosedCar, read_posed_cars
from unposed3d.datasets.catalogue import read_catalogue
from unposed3d.model.network import surface_anchors
from unposed3d.model.weights import FILE_NAME, Model
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import atomic_file, check_destination
from unposed3d.training.averaging import learn_archetypes
from unposed3d.training.cache import CarCache
from unposed3d.training.config import TrainConfig
from unposed3d.training.loop import Trainer
from unposed3d.training.painting import PaintingObjective
from unposed3d.training.preparation import Preparation
from unposed3d.training.regression import learn_regressor
from unposed3d.training.seeding import seeded
from unposed3d.training.stage1 import Stage1

RUN_FORMAT_VERSION = 1


def _claim(out: Path, config: TrainConfig, cars: Sequence[PosedCar]) -> None:
    """Record the run's settings, or check that they are those of the run being resumed."""
    path = out / "run.json"
    settings = {"format_version": RUN_FORMAT_VERSION, "cars": [car.name for car in cars], **asdict(config)}
    settings = json.loads(json.dumps(settings))
    if not path.exists():
        check_destination(out)
        with atomic_file(path) as draft:
            draft.write_text(json.dumps(settings, indent=1))
    recorded = json.loads(path.read_bytes())
    if changed := [key for key, value in settings.items() if recorded.get(key) != value]:
        raise InputError(f"{out} holds a run with other settings ({', '.join(changed)}); choose another --out")


def train(data: Path, out: Path, config: TrainConfig, only: Literal["network", "painter"] | None = None) -> Path | None:
    """Start or resume the run in `out`. Returns the weights' path, unless `only` left a part untrained."""
    cars = read_posed_cars(data)
    held_out = cars[:: config.hold_out_every] if config.hold_out_every and len(cars) > 1 else []
    held_out_names = {car.name for car in held_out}
    training = [car for car in cars if car.name not in held_out_names]
    watched = held_out or training
    catalogue = read_catalogue(Path(config.catalogue), Path(config.specifications)) if config.catalogue else []
    accelerator = Accelerator(cpu=True)
    with accelerator.main_process_first():
        _claim(out, config, cars)

    def prepare(*caches: CarCache[PosedCar]) -> None:
        for cache in caches:
            cache.fill(cars[accelerator.process_index :: accelerator.num_processes])
            accelerator.wait_for_everyone()

    prepared = Preparation(out / "cache", config, training)
    with seeded(config.seed):
        model = Model(config.model, config.name, config.terms)
    if config.model.surface:
        prepare(prepared.fits, prepared.textures)
        model.shape_space.learn(Shape(torch.stack([prepared.shape(car).vector for car in training])))
        model.network.anchors = surface_anchors(Shape(model.shape_space.mean))
    prepare(prepared.encoded)

    if only != "painter":
        stage1 = Stage1(config, *([prepared.encoded[car] for car in group] for group in (training, watched)))
        Trainer(accelerator, model.network, config.network, out / "network").run(stage1, config.seed)
    if only != "network" and config.model.surface:
        prepare(prepared.glimpses)
        records = ([prepared.textures[car] | prepared.glimpses[car] for car in group] for group in (training, watched))
        painting = PaintingObjective(*records)
        Trainer(accelerator, model.painter, config.painter, out / "painter").run(painting, config.seed)
    if only is not None:
        return None
    if accelerator.is_main_process:
        if config.model.surface:
            prepared.catalogue.fill(catalogue)
            encoded = [prepared.encoded[car] for car in training]
            with seeded(config.seed):
                learn_regressor(model, encoded, [prepared.catalogue[entry] for entry in catalogue])
            learn_archetypes(model.archetypes, [prepared.textures[car] for car in training])
        model.save(out / FILE_NAME)
    return out / FILE_NAME
