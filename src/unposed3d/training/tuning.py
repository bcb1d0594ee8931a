"""A run that continues from trained weights, on unposed cars and any posed ones."""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich.table import Table

from unposed3d.datasets import read_posed_cars
from unposed3d.datasets.prepared import PreparedSet, is_prepared
from unposed3d.model.weights import FILE_NAME, Model
from unposed3d.runtime.files import atomic_file
from unposed3d.runtime.seeding import seeded
from unposed3d.training.completing import Completing
from unposed3d.training.config import TrainConfig
from unposed3d.training.loop import Objective, Trainer, held_out_scores, make_accelerator
from unposed3d.training.painting import PaintingObjective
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


def _scores(model: Model, objectives: dict[str, Objective]) -> dict[str, float]:
    return {
        f"{part}/{name}": score
        for part, objective in objectives.items()
        for name, score in held_out_scores(objective, model.get_submodule(part))[0].items()
    }


def tune(data: Sequence[Path], out: Path, config: TrainConfig, start: Model) -> Outcome | None:
    """Start or resume the run in `out`. Only the leading process gets its outcome."""
    least_familiarity = config.model.least_familiarity or start.config.least_familiarity
    config = replace(config, model=replace(start.config, least_familiarity=least_familiarity))
    sets = [PreparedSet(folder) for folder in data if is_prepared(folder)]
    posed = [car for folder in data if not is_prepared(folder) for car in read_posed_cars(folder)]
    accelerator = make_accelerator()
    with accelerator.main_process_first():
        sources = {"cars": [car.name for car in posed], "sets": [cars.digest for cars in sets], "start": start.sha256}
        claim_run(out, config, sources)

    training, watched = split_cars(posed, config.hold_out_every)
    prepared = Preparation(out / "cache", config, training)
    surface = config.model.surface
    caches = [prepared.fits, prepared.encoded, prepared.glimpses] if surface else [prepared.encoded]
    prepared.fill(accelerator, posed, *caches)
    encoded = prepared.for_network(training)
    unposed = UnposedCars.encoded(sets, start, config, out / "cache")

    stage1 = Stage1(config, encoded, prepared.for_network(watched), radial_start=False) if posed else None
    objectives: dict[str, Objective] = {"network": stage1 if stage1 and not sets else Stage2(config, unposed, stage1)}
    if surface:
        painting = PaintingObjective(prepared.for_painter(training), prepared.for_painter(watched)) if posed else None
        objectives["painter"] = (
            painting if painting and not sets else Completing(config, unposed, start, out / "cache", painting)
        )

    model = copy.deepcopy(start).requires_grad_(True)
    model.config, model.name = config.model, config.name
    model.terms = f"{config.terms} Tuned from {start.name}: {start.terms}"
    for (part, objective), schedule in zip(objectives.items(), (config.tuning, config.painter_tuning), strict=False):
        Trainer(accelerator, model.get_submodule(part), schedule, out / part).run(objective, config.seed)
    if not accelerator.is_main_process:
        return None
    if surface:
        with seeded(config.seed):
            learn_regressor(model, encoded, unposed.sized(config.model.regressor_examples), config.typical_length)
    model.save(out / FILE_NAME)
    before, after = (_scores(each, objectives) for each in (start, model))
    with atomic_file(out / "scores.json") as draft:
        record = {"format_version": SCORES_FORMAT_VERSION, "before": before, "after": after}
        draft.write_text(json.dumps(record, indent=1) + "\n")
    return Outcome(out / FILE_NAME, before, after)
