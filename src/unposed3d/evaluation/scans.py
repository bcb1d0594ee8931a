"""The benchmark on 3DRealCar: the turntable's, on views picked from each walk round a car, and against its scan."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import islice

import torch
from rich.progress import track

from unposed3d.asset import Vehicle
from unposed3d.datasets import Car, PosedCar, read_cars
from unposed3d.datasets.cars import Scan
from unposed3d.datasets.posed import is_posed
from unposed3d.evaluation import turntable
from unposed3d.evaluation.orienting import oriented
from unposed3d.evaluation.results import Job, Results, Scores
from unposed3d.evaluation.surfaces import asset_points, compare_points
from unposed3d.geometry import Cameras
from unposed3d.runtime.errors import InputError

VIEWS = 16
PHOTO_COUNTS = (1, 4)
SILL = 0.3  # metres; no scan shows the floor, so lower points aren't compared
FIGURES = turntable.FIGURES | {
    "chamfer": ("Chamfer distance to the scan, m", ".3f"),
    "f_score": ("F-score at 5 cm against the scan", ".3f"),
    "skipped": ("Skipped: no orientation, or too few views", "d"),
}


def ring_of_views(car: PosedCar) -> PosedCar:
    """With the farthest view, which is likeliest to show the whole car, in each of VIEWS directions from the front."""
    cameras = Cameras(torch.stack([frame.pose for frame in car.frames]), torch.eye(3), 1, 1)
    sectors = ((cameras.azimuth * VIEWS / math.tau).round().long() % VIEWS).tolist()
    farthest = {sectors[index]: car.frames[index] for index in cameras.position.norm(dim=-1).argsort().tolist()}
    return replace(car, frames=tuple(farthest[sector] for sector in sorted(farthest)))


def _prepared(car: Car, most_inputs: int) -> tuple[PosedCar, Scan]:
    car = oriented(car)
    if car.scan is None:
        raise InputError(f"{car.name} has no box in a meta.json")
    masked = PosedCar.of(replace(car, frames=tuple(filter(is_posed, car.frames))))
    if not masked.frames or len((ring := ring_of_views(masked)).frames) <= most_inputs:
        raise InputError(f"{car.name} has masked views from {most_inputs} directions at most")
    return ring, car.scan


def run(job: Job) -> Results:
    counts, cars, skipped = job.photos or PHOTO_COUNTS, [], []
    scans: dict[str, Scan] = {}
    for car in track(islice(read_cars(job.data), 0, None, job.every), "Orienting"):
        try:
            ring, scans[car.name] = _prepared(car, max(counts))
            cars.append(ring)
        except InputError as error:
            skipped.append({"car": car.name, "skipped": str(error)})
    if not cars:
        raise InputError(f"no car in {job.data} can be scored: {skipped[0]['skipped']}")

    def against_the_scan(vehicle: Vehicle, car: PosedCar) -> Scores:
        scan = scans[car.name]
        ours, theirs = (points[points[:, 2] > SILL] for points in (asset_points(vehicle), scan.read_points()))
        return compare_points(ours, theirs) if len(theirs) else {}

    results = turntable.score_cars(job, cars, counts, against_the_scan)
    summary = {column: scores | {"skipped": len(skipped)} for column, scores in results.summary.items()}
    return replace(results, figures=FIGURES, summary=summary, trials=[*results.trials, *skipped])
