"""Runs the benchmark and presents it: a table, a JSON file and sheets of cars."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from rich.progress import track
from rich.table import Table

from unposed3d.asset import Vehicle
from unposed3d.asset.viewing import all_round, to_image
from unposed3d.datasets import PosedFrame, read_posed_cars
from unposed3d.evaluation.turntable import Trial, run_trials, summarize
from unposed3d.geometry.views import window_on_car
from unposed3d.runtime.files import PathLike, atomic_directory, check_destination

FORMAT_VERSION = 1
SHEET_TILE, SHEET_CARS = (280, 176), 32
ROWS = {
    "psnr": ("PSNR", ".2f"), "ssim": ("SSIM", ".3f"), "lpips": ("LPIPS", ".3f"), "iou": ("IoU", ".3f"),
    "length": ("Length error", ".1%"), "width": ("Width error", ".1%"), "height": ("Height error", ".1%"),
    "zoomed_length": ("Length error, cropped and zoomed", ".1%"), "azimuth": ("Median azimuth error, °", ".2f"),
    "chamfer": ("Chamfer distance to a fit, m", ".3f"), "f_score": ("F-score at 5 cm against a fit", ".3f"),
    "cars": ("Cars", "d"), "refused": ("Refused, and not scored", "d"),
}  # fmt: skip

Summaries = dict[int, dict[str, float]]  # by the number of input photos


def _sheet_row(frame: PosedFrame, vehicle: Vehicle) -> torch.Tensor:
    view = frame.load()
    photo = view.reframed(window_on_car(view, *SHEET_TILE, margin=0.05), outside=1.0).image
    return torch.cat([photo, *all_round(vehicle, *SHEET_TILE)], -1)


def evaluate(
    data: Path,
    photo_counts: Sequence[int] = (1, 4, 8),
    refine: bool = True,
    model: PathLike | None = None,
    out: Path | None = None,
    every: int = 1,
    overwrite: bool = False,
) -> Summaries:
    """Score every `every`th car under `data`. `out` gets each car's scores and a sheet of the first cars."""
    if out:
        check_destination(out, overwrite, inputs=[data])
    cars, counts = read_posed_cars(data)[::every], sorted(set(photo_counts))
    trials: defaultdict[int, list[Trial]] = defaultdict(list)
    sheets: defaultdict[int, list[torch.Tensor]] = defaultdict(list)
    for trial in track(run_trials(cars, counts, refine, model), "Evaluating", total=len(cars) * len(counts)):
        count = len(trial.inputs)
        if out and trial.vehicle and len(sheets[count]) < SHEET_CARS:
            sheets[count].append(_sheet_row(trial.car.frames[trial.inputs[0]], trial.vehicle))
        trials[count].append(replace(trial, vehicle=None))
    summaries = {count: summarize(group) for count, group in trials.items()}
    if out:
        each = [
            {"car": trial.car.name, "inputs": trial.inputs, "refusal": trial.refusal, **trial.scores}
            for group in trials.values()
            for trial in group
        ]
        with atomic_directory(out, overwrite) as draft:
            record = {"format_version": FORMAT_VERSION, "refine": refine, "summary": summaries, "trials": each}
            (draft / "scores.json").write_text(json.dumps(record, indent=1) + "\n")
            for count, rows in sheets.items():
                to_image(torch.cat(rows, -2)).save(draft / f"sheet-{count}.png")
    return summaries


def as_table(summaries: Summaries) -> Table:
    table = Table("Photos", *map(str, summaries))
    for key, (label, style) in ROWS.items():
        if any(key in summary for summary in summaries.values()):
            table.add_row(
                label, *(format(summary[key], style) if key in summary else "" for summary in summaries.values())
            )
    return table
