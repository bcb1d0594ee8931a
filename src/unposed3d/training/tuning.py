"""A run that continues from trained weights, on unposed cars and any posed ones."""

from __future__ import annotations

import copy
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich.table import Table
from torch import nn

from unposed3d.datasets import read_posed_cars
from unposed3d.datasets.prepared import PreparedSet, is_prepared
from unposed3d.model.encoder import encoder_digest
from unposed3d.model.weights import FILE_NAME, Model
from unposed3d.runtime.digests import digest
from unposed3d.runtime.files import atomic_file
from unposed3d.runtime.seeding import seeded
from unposed3d.training.cache import KnownCar
from unposed3d.training.config import Schedule, TrainConfig
from unposed3d.training.label_sizes import size_factor
from unposed3d.training.loop import Objective, Trainer, held_out_scores, make_accelerator
from unposed3d.training.painter.cars import CarSet, FittedSets, PainterCar
from unposed3d.training.painter.objective import HELD_OUT_CARS, PainterInTraining, PainterObjective
from unposed3d.training.painter.outlines import OutlinedSet
from unposed3d.training.preparation import Preparation, split_cars
from unposed3d.training.record import claim_run
from unposed3d.training.regression import learn_regressor
from unposed3d.training.stage1 import Stage1
from unposed3d.training.stage2 import Stage2
from unposed3d.training.unposed import UnposedCars

SCORES_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Outcome:
    weights: Path
    before: dict[str, float]
    after: dict[str, float]

    def as_table(self) -> Table:
        table = Table("Held-out score", "Before", "After")
        for name, score in self.before.items():
            table.add_row(name, f"{score:.4g}", f"{self.after[name]:.4g}")
        return table


@dataclass(frozen=True)
class TuningTask:
    """What one part of a model learns from."""

    name: str
    module: nn.Module
    objective: Objective
    schedule: Schedule


def _scores(tasks: Sequence[TuningTask]) -> dict[str, float]:
    return {
        f"{task.name}/{name}": score
        for task in tasks
        for name, score in held_out_scores(task.objective, task.module)[0].items()
    }


def _network_task(
    model: Model, config: TrainConfig, unposed: UnposedCars, prepared: Preparation, watched: Sequence[KnownCar]
) -> TuningTask:
    training, held_out = (prepared.for_network(cars) for cars in (prepared.training_cars, watched))
    stage1 = Stage1(config, training, held_out, radial_start=False) if watched else None
    objective = stage1 if stage1 and not unposed.sets else Stage2(config, unposed, stage1)
    return TuningTask("network", model.network, objective, config.tuning)


def _painter_task(
    model: Model, config: TrainConfig, fitted: FittedSets, prepared: Preparation, watched: Sequence[KnownCar]
) -> TuningTask:
    def draw() -> PainterCar:
        posed = watched and (not fitted.sets or not config.stage2 or random.random() < config.posed_share)
        return prepared.draw_for_painter() if posed else fitted.draw()

    held_out = [*fitted.held_out(HELD_OUT_CARS), *map(prepared.for_painter, watched[:HELD_OUT_CARS])]
    schedule = config.painter_tuning if config.stage2 or watched else replace(config.painter_tuning, steps=0)
    return TuningTask("painter", PainterInTraining(model), PainterObjective(config, model, draw, held_out), schedule)


def tune(data: Sequence[Path], out: Path, config: TrainConfig, start: Model) -> Outcome | None:
    """Start or resume the run in `out`. Only the leading process gets its outcome."""
    least_familiarity = config.model.least_familiarity or start.config.least_familiarity
    config = replace(config, model=replace(start.config, least_familiarity=least_familiarity))
    sets = [PreparedSet(folder) for folder in data if is_prepared(folder)]
    posed = [car for folder in data if not is_prepared(folder) for car in read_posed_cars(folder)]
    outlined = [OutlinedSet(Path(config.outlined))] if config.outlined else []
    accelerator = make_accelerator()
    with accelerator.main_process_first():
        sources = {"cars": [car.name for car in posed], "sets": [cars.digest for cars in sets], "start": start.sha256}
        claim_run(out, config, sources | {"contents": digest(posed, outlined)})

    training, watched = split_cars(posed, config.hold_out_every)
    prepared = Preparation(out / "cache", config, training)
    surface = config.model.surface
    prepared.fill(accelerator, posed, *([prepared.fits, prepared.textures] if surface else []), prepared.encoded)
    unposed = UnposedCars.encoded(sets, start, config, out / "cache")
    painted: list[CarSet] = [*sets, *outlined]
    fitted = FittedSets(painted, start, config, out / "cache")

    model = copy.deepcopy(start).requires_grad_(True)
    model.config, model.name = config.model, config.name
    model.encoder_digest = start.encoder_digest or encoder_digest(config.model.encoder)
    model.terms = f"{config.terms} Tuned from {start.name}: {start.terms}"
    tasks = [_network_task(model, config, unposed, prepared, watched)]
    if surface:
        tasks.append(_painter_task(model, config, fitted, prepared, watched))
    tasks = [task for task in tasks if task.schedule.steps]
    before = _scores(tasks) if accelerator.is_main_process else {}
    for task in tasks:
        Trainer(accelerator, task.module, task.schedule, out / task.name).run(task.objective, config.seed)
    if not accelerator.is_main_process:
        return None
    if surface:
        sized = unposed.sized(config.model.regressor_examples, [size_factor(cars, fitted) for cars in sets])
        with seeded(config.seed):
            learn_regressor(model, prepared.for_network(training), sized, config.typical_length)
    model.save(out / FILE_NAME)
    after = _scores(tasks)
    with atomic_file(out / "scores.json") as draft:
        record = {"format_version": SCORES_FORMAT_VERSION, "before": before, "after": after}
        draft.write_text(json.dumps(record, indent=1) + "\n")
    return Outcome(out / FILE_NAME, before, after)
