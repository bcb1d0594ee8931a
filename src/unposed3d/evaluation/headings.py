"""The benchmark on CFV: the azimuth of each test photo's camera."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from itertools import islice

from rich.progress import track

from unposed3d.datasets import cfv
from unposed3d.evaluation.labelled import WORST_AZIMUTH, build
from unposed3d.evaluation.results import REFUSALS, Job, Results, Scores
from unposed3d.runtime.errors import InputError

# Which side of the car a label of 90° shows. Sources disagree, so both readings are scored.
SIGNS = {"its left": 1, "its right": -1}
CLOSE = 22.5  # degrees
FIGURES = {
    "mean_azimuth": ("Mean azimuth error, °", ".2f"),
    "azimuth": ("Median azimuth error, °", ".2f"),
    "close": (f"Within {CLOSE}°", ".1%"),
    "photos": ("Photos", "d"),
    "refused": (f"Refused, and counted as {WORST_AZIMUTH:.0f}° off", "d"),
}


def summarize(found: Sequence[float | None], labelled: Sequence[float]) -> Scores:
    """Of azimuths in degrees, with None for a refusal."""
    pairs = zip(found, labelled, strict=True)
    errors = [WORST_AZIMUTH if ours is None else abs(math.remainder(ours - theirs, 360)) for ours, theirs in pairs]
    return {
        "photos": len(errors),
        "refused": found.count(None),
        "mean_azimuth": statistics.fmean(errors),
        "azimuth": statistics.median(errors),
        "close": statistics.fmean(error <= CLOSE for error in errors),
    }


def run(job: Job) -> Results:
    table = cfv.find_table(job.data, ("test", "train"))
    rows = list(islice(cfv.read_rows(table), 0, None, job.every)) if table else []
    if not rows:
        raise InputError(f"{job.data} has no test.csv or metadata.jsonl that lists photos with their `angle`")
    found: list[float | None] = []
    records = []
    for row in track(rows, "Evaluating"):
        try:
            azimuth, refusal = math.degrees(build(job, [row.frame]).cameras[0].camera.azimuth), ""
        except REFUSALS as error:
            azimuth, refusal = None, str(error)
        found.append(azimuth)
        records.append(
            {"car": row.car, "input": row.frame.photo.name, "refusal": refusal, "angle": row.angle, "azimuth": azimuth}
        )
    summary = {side: summarize(found, [sign * row.angle for row in rows]) for side, sign in SIGNS.items()}
    return Results("If 90° shows", FIGURES, summary, records)
