"""The benchmark of confidence: does it rank assets from clean and degraded photos by their real error?"""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from rich.progress import track
from scipy.stats import spearmanr

from unposed3d.asset.viewing import to_image
from unposed3d.datasets import PosedCar, read_posed_cars
from unposed3d.evaluation.appearance import Judge, beside_its_photo
from unposed3d.evaluation.results import REFUSALS, Job, Results, Scores, Sheet
from unposed3d.geometry.cameras import azimuth_error
from unposed3d.losses import Lpips
from unposed3d.photos.degrading import degraded
from unposed3d.reconstruction import reconstruct
from unposed3d.runtime.seeding import seeded

TARGETS = 4  # views of each car that its assets are scored on
TRIALS = ((1, False), (3, False), (1, True), (1, True), (1, True), (2, True))  # photos, and whether they are degraded
FIGURES = {
    "correlation": ("Rank correlation of confidence with low LPIPS", ".2f"),
    "confidence": ("Median confidence", ".2f"),
    "lpips": ("Median LPIPS, at the reported size", ".3f"),
    "azimuth": ("Median azimuth error, °", ".2f"),
    "assets": ("Assets", "d"),
    "refused": ("Refused, and not scored", "d"),
}


def run_trials(job: Job, cars: Sequence[PosedCar], sheet: Sheet) -> Iterator[dict[str, Any]]:
    lpips = Lpips()
    for car in track(cars, "Evaluating"):
        targets = range(1, len(car.frames), max(2, len(car.frames) // TARGETS))
        judge = Judge([car.frames[index] for index in targets], lpips)
        others = [frame for index, frame in enumerate(car.frames) if index not in targets]
        for number, (count, degrade) in enumerate(TRIALS):
            with seeded("confidence", car.name, number):
                views = [frame.load() for frame in random.sample(others, min(count, len(others)))]
                views = [degraded(view) if degrade else view for view in views]
            record = {"car": car.name, "photos": len(views), "degraded": degrade}
            try:
                photos, boxes = [to_image(view.image) for view in views], [view.box.tolist() for view in views]
                vehicle = reconstruct(photos, boxes, refine=job.refine, model=job.model)
            except REFUSALS as error:
                yield record | {"refusal": str(error)}
                continue
            if sheet.has_room:
                sheet.add(*beside_its_photo(views[0], vehicle))
            yield record | {
                "confidence": vehicle.confidence,
                "lpips": judge.score(vehicle.splats, range(len(targets)))["lpips"],
                "azimuth": float(azimuth_error(vehicle.cameras[0].camera, views[0].camera)),
                "warnings": vehicle.warnings,
            }


def _summarize(records: list[dict[str, Any]]) -> Scores:
    scored = [record for record in records if "refusal" not in record]
    summary: Scores = {"assets": len(scored), "refused": len(records) - len(scored)}
    if len(scored) > 1:
        columns = {key: torch.tensor([record[key] for record in scored]) for key in ("confidence", "lpips", "azimuth")}
        summary |= {key: float(column.quantile(0.5)) for key, column in columns.items()}
        summary["correlation"] = float(spearmanr(columns["confidence"], -columns["lpips"]).statistic)
    return summary


def run(job: Job) -> Results:
    sheet = job.sheet()
    records = list(run_trials(job, read_posed_cars(job.data)[:: job.every], sheet))
    groups = {"all": records} | {
        name: [record for record in records if record["degraded"] == bool(degrade)]
        for degrade, name in enumerate(("clean", "degraded"))
    }
    return Results(
        "Photos", FIGURES, {name: _summarize(group) for name, group in groups.items()}, records, {"cars": sheet}
    )
