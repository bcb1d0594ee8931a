"""The benchmark on unposed photos: reconstruct from one, and score on the others through cameras fitted to them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from rich.progress import track
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.datasets import Car, Observation, read_cars
from unposed3d.evaluation.aligning import fit_camera
from unposed3d.evaluation.appearance import APPEARANCE_FIGURES, Target, beside_its_photo
from unposed3d.evaluation.labelled import build
from unposed3d.evaluation.results import REFUSALS, Job, Results, Scores, Sheet, means
from unposed3d.losses import Lpips
from unposed3d.model.weights import load_model
from unposed3d.photos import CarFinder, load_photo
from unposed3d.photos.finder import CUT_OFF_CONTACT
from unposed3d.reconstruction.encoding import encode
from unposed3d.reconstruction.shape.predict import predict
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.errors import InputError, NoVehicleError

ENDINGS = ("0", "5")
EVERY_CAR = "all"
MOST_PHOTOS = 16  # of one car, spread evenly over its photos
SHEET_TARGETS = 4
FIGURES = {
    **APPEARANCE_FIGURES,
    "cars": ("Cars", "d"),
    "targets": ("Photos scored", "d"),
    "refused": ("Cars refused, and not scored", "d"),
    "skipped_photos": ("Photos skipped: no whole car", "d"),
    "skipped_cars": ("Cars skipped: under two photos", "d"),
}


@dataclass(frozen=True)
class Sight:
    """A photo of a whole car, with the bundled model's guess at its camera. No model under test affects it."""

    frame: Observation
    shot: Shot
    length: float  # of the car, in that guess


def find_sights(car: Car) -> tuple[list[Sight], dict[Path, str]]:
    """The car's usable photos, and why each other one was skipped."""
    sights, skipped = [], {}
    count = min(len(car.frames), MOST_PHOTOS)
    for frame in (car.frames[index * len(car.frames) // count] for index in range(count)):
        try:
            sights.append(_sight(frame))
        except REFUSALS as error:
            skipped[frame.photo] = str(error)
    return sights, skipped


def _sight(frame: Observation) -> Sight:
    sighting = CarFinder(keep_plates=True, keep_people=True).find(load_photo(frame.photo), frame.box, frame.mask)
    if sighting.flaw or sighting.frame_contact > CUT_OFF_CONTACT:
        raise NoVehicleError(sighting.flaw or "the car is cut off by the frame")
    bundled, shots = load_model(None), [Shot.of(sighting, frame.intrinsics, frame.distortion)]
    guess = predict(bundled, shots, encode(bundled, shots))
    return Sight(frame, guess.shots[0], float(guess.size[0]))


def score_on(vehicle: Vehicle, sights: list[Sight], lpips: Lpips, sheet: Sheet) -> list[Scores]:
    """The asset's scores in each photo, through a camera fitted to that photo."""
    scores, tiles = [], list[Tensor]()
    for number, sight in enumerate(sights):
        target, splats = Target(sight.shot.view, lpips), vehicle.splats.scaled(sight.length / vehicle.length)
        camera = fit_camera(splats, target.view)
        scores.append(target.score(splats, camera))
        if sheet.has_room and number < SHEET_TARGETS:
            tiles += target.pair(splats, camera)
    if tiles:
        sheet.add(*tiles)
    return scores


def run(job: Job) -> Results:
    endings = job.endings or ENDINGS
    chosen = (car for car in read_cars(job.data) if EVERY_CAR in endings or car.name.endswith(endings))
    cars = list(islice(chosen, 0, None, job.every))
    if not cars:
        raise InputError(f"no car's name in {job.data} ends in {' or '.join(endings)}; try --endings {EVERY_CAR}")
    lpips, sheets = Lpips(), {"cars": job.sheet(), "targets": job.sheet()}
    counts = dict.fromkeys(("cars", "targets", "refused", "skipped_photos", "skipped_cars"), 0)
    records: list[dict[str, Any]] = []
    car_scores = []
    for car in track(cars, "Evaluating"):
        sights, skipped = find_sights(car)
        records.append({"car": car.name, "skipped": {photo.name: why for photo, why in skipped.items()}})
        counts["skipped_photos"] += len(skipped)
        counts["cars" if len(sights) > 1 else "skipped_cars"] += 1
        if len(sights) < 2:
            continue
        source, *others = sights
        records[-1] |= {"input": source.frame.photo.name, "refusal": ""}
        try:
            vehicle = build(job, [Observation(source.frame.photo, source.frame.box)])
        except REFUSALS as error:
            records[-1]["refusal"] = str(error)
            counts["refused"] += 1
            continue
        scores = score_on(vehicle, others, lpips, sheets["targets"])
        car_scores.append(means(scores))
        each = {sight.frame.photo.name: found for sight, found in zip(others, scores, strict=True)}
        records[-1] |= {**car_scores[-1], "targets": each}
        counts["targets"] += len(scores)
        if sheets["cars"].has_room:
            sheets["cars"].add(*beside_its_photo(source.shot.view, vehicle))
    return Results("Photos", FIGURES, {"1": {**counts, **means(car_scores)}}, records, sheets)
