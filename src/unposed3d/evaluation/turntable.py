"""The benchmark on posed cars: reconstruct from some photos, through the public call, and score on the rest."""

from __future__ import annotations

import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from rich.progress import track

from unposed3d.asset import Vehicle
from unposed3d.asset.viewing import to_image
from unposed3d.datasets import PosedCar, PosedFrame, read_posed_cars
from unposed3d.evaluation.appearance import APPEARANCE_FIGURES, Judge, beside_its_photo, own_view_lpips
from unposed3d.evaluation.results import REFUSALS, Job, Results, Scores, means
from unposed3d.evaluation.surfaces import SIZE_FIGURES, compare_surfaces, size_errors, size_of
from unposed3d.geometry import Cameras
from unposed3d.geometry.cameras import azimuth_error, camera_errors
from unposed3d.geometry.images import mask_box
from unposed3d.losses import Lpips
from unposed3d.photos import load_photo
from unposed3d.reconstruction import reconstruct
from unposed3d.reconstruction.shape.posed_fit import fit_posed_views
from unposed3d.runtime.errors import InputError

PHOTO_COUNTS = (1, 4, 8)
FIGURES = {
    **APPEARANCE_FIGURES,
    "own_view": ("LPIPS in its own view, at 512 px", ".3f"),
    **SIZE_FIGURES,
    "zoomed_length": ("Length error, cropped and zoomed", ".1%"),
    "zoomed_refused": ("Refused once cropped and zoomed", ".0%"),
    "azimuth": ("Median azimuth error, °", ".2f"),
    "rotation": ("Median rotation error, °", ".2f"),
    "distance": ("Median distance error, at the true length", ".1%"),
    "focal": ("Median focal length error", ".1%"),
    "chamfer": ("Chamfer distance to a fit, m", ".3f"),
    "f_score": ("F-score at 5 cm against a fit", ".3f"),
    "cars": ("Cars", "d"),
    "refused": ("Refused, and not scored", "d"),
}


@dataclass(frozen=True)
class TurntableTrial:
    """One car, reconstructed from the numbered photos. A refused one has no scores, and says why."""

    car: str
    inputs: list[int]
    scores: Scores = field(default_factory=dict)
    camera_errors: list[Scores] = field(default_factory=list)
    refusal: str = ""


def input_frames(photos: int, rank: int, frames: int) -> list[int]:
    """With 16 frames: 3 × rank; 2, 6, 10 and 14; or the even ones."""
    if photos == 1:
        return [3 * rank % frames]
    first = frames // (2 * photos) if frames > 2 * photos else 0
    return [first + index * frames // photos for index in range(photos)]


def _cropped_and_zoomed(frame: PosedFrame, seed: int) -> NDArray[np.uint8]:
    """The photo cut to the car with random margins, then enlarged or shrunk."""
    chance = random.Random(seed)
    image = to_image(load_photo(frame.photo).pixels / 255)
    low, high = mask_box(frame.read_mask()).view(2, 2)
    margins = torch.tensor([chance.uniform(0.02, 0.25) for _ in range(4)]) * (high - low).repeat(2)
    box = torch.cat([(low - margins[:2]).clamp_min(0), (high + margins[2:]).minimum(torch.tensor(image.size))])
    cut, zoom = image.crop(tuple(box.round().tolist())), chance.uniform(0.6, 2)
    return np.asarray(cut.resize((round(cut.width * zoom), round(cut.height * zoom))))


def _camera_scores(found: Cameras, true: Cameras) -> Scores:
    errors = {"azimuth": azimuth_error(found, true), **camera_errors(found, true)}
    return {key: float(error) for key, error in errors.items()}


def _against_a_fit(vehicle: Vehicle, car: PosedCar) -> Scores:
    return compare_surfaces(vehicle, fit_posed_views([frame.load() for frame in car.frames], car.size))


def _zoomed_length(job: Job, frame: PosedFrame, car: PosedCar, rank: int) -> Scores:
    try:
        zoomed = reconstruct([_cropped_and_zoomed(frame, rank)], refine=job.refine, model=job.model)
    except REFUSALS:
        return {"zoomed_refused": 1.0}
    return {"zoomed_length": size_errors(size_of(zoomed), car.size)["length"], "zoomed_refused": 0.0}


def score_cars(
    job: Job,
    cars: Sequence[PosedCar],
    counts: Sequence[int],
    compare_shape: Callable[[Vehicle, PosedCar], Scores] = _against_a_fit,
) -> Results:
    counts = sorted(set(counts))
    for car in cars:
        if not 0 < counts[0] <= counts[-1] < len(car.frames):
            raise InputError(f"{car.name} has {len(car.frames)} photos: use from 1 to {len(car.frames) - 1} as inputs")
    lpips, sheets = Lpips(), {str(count): job.sheet() for count in counts}
    trials: dict[str, list[TurntableTrial]] = {column: [] for column in sheets}
    for rank, car in enumerate(track(cars, "Evaluating")):
        judge = Judge(car.frames, lpips)
        for count, group, sheet in zip(counts, trials.values(), sheets.values(), strict=True):
            inputs = input_frames(count, rank, len(car.frames))
            frames = [car.frames[index] for index in inputs]
            try:
                vehicle = reconstruct([frame.photo for frame in frames], refine=job.refine, model=job.model)
            except REFUSALS as error:
                group.append(TurntableTrial(car.name, inputs, refusal=str(error)))
                continue
            targets = [index for index in range(len(car.frames)) if index not in inputs]
            scaled = vehicle.with_length(float(car.size[0]))
            scores = judge.score(scaled.splats, targets)
            scores |= size_errors(size_of(vehicle), car.size)
            if count == 1:
                scores |= _zoomed_length(job, frames[0], car, rank) | compare_shape(vehicle, car)
                scores["own_view"] = own_view_lpips(vehicle, frames[0], lpips)
            pairs = zip(scaled.cameras, frames, strict=True)
            group.append(
                TurntableTrial(car.name, inputs, scores, [_camera_scores(a.camera, b.camera) for a, b in pairs])
            )
            if sheet.has_room:
                sheet.add(*beside_its_photo(frames[0].load(), vehicle))
    records = [
        {"car": trial.car, "inputs": trial.inputs, "refusal": trial.refusal, **trial.scores}
        for group in trials.values()
        for trial in group
    ]
    return Results("Photos", FIGURES, {column: summarize(group) for column, group in trials.items()}, records, sheets)


def summarize(trials: Sequence[TurntableTrial]) -> Scores:
    """Means over the cars, the median camera errors over their photos, and how many were refused."""
    summary = {"cars": len(trials), "refused": sum(bool(trial.refusal) for trial in trials)}
    errors = [error for trial in trials for error in trial.camera_errors]
    medians = {key: statistics.median(error[key] for error in errors) for key in errors[0]} if errors else {}
    return {**summary, **means(trial.scores for trial in trials), **medians}


def run(job: Job) -> Results:
    return score_cars(job, read_posed_cars(job.data)[:: job.every], job.photos or PHOTO_COUNTS)
