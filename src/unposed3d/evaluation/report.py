"""Chooses a benchmark, runs it and saves its results."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from unposed3d.datasets import Layout, read_cars, recognise_layout
from unposed3d.evaluation import (
    confidence,
    harmonization,
    headings,
    insertion,
    likeness,
    scans,
    street,
    turntable,
    wild,
)
from unposed3d.evaluation.results import REPORT, Job, Results
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.outputs import check_apart


@dataclass(frozen=True)
class Benchmark:
    run: Callable[[Job], Results]
    options: tuple[str, ...] = ()  # those of OPTIONAL that it reads


OPTIONAL = ("photos", "endings", "library")
BENCHMARKS = {
    "turntable": Benchmark(turntable.run, ("photos",)),
    "street": Benchmark(street.run),
    "likeness": Benchmark(likeness.run),
    "wild": Benchmark(wild.run, ("endings",)),
    "confidence": Benchmark(confidence.run),
    "harmonization": Benchmark(harmonization.run),
    "insertion": Benchmark(lambda job: insertion.run(job, job.library), ("library",)),
    "scans": Benchmark(scans.run, ("photos",)),
    "headings": Benchmark(headings.run),
}
BY_LAYOUT: dict[Layout, str] = {
    "kitti": "street",
    "nuscenes": "street",
    "nurec": "street",
    "cfv": "headings",
}


def usual_benchmark(data: Path) -> str:
    """The one that the layout is for, or else the one that the first car has the labels for."""
    layout = recognise_layout(data)
    if layout in BY_LAYOUT:
        return BY_LAYOUT[layout]
    car = next(read_cars(data, layout))
    frame = car.frames[0]
    if car.scan:
        return "scans"
    if frame.pose is None or car.size is None:
        return "wild"
    return "street" if frame.box and not frame.mask else "turntable"


def evaluate(job: Job, benchmark: str | None = None, out: Path | None = None, overwrite: bool = False) -> Results:
    """`out` gets the scores of every trial, and sheets of pictures."""
    if out:
        check_apart(out, job.data)
        REPORT.check(out, overwrite, filter(None, [job.model, job.library]))
    name = benchmark or usual_benchmark(job.data)
    if name not in BENCHMARKS:
        raise InputError(f"there is no benchmark called {name}; choose from {', '.join(BENCHMARKS)}")
    for option in OPTIONAL:
        if getattr(job, option) is not None and option not in BENCHMARKS[name].options:
            raise InputError(f"the {name} benchmark has no use for --{option}")
    with torch.no_grad():
        results = BENCHMARKS[name].run(replace(job, pictures=out is not None))
    if out:
        with REPORT.writing(out, overwrite) as draft:
            results.write(draft, benchmark=name, refine=job.refine)
    return results
