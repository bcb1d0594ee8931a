"""The benchmark on posed cars: reconstruct from some photos, through the public call, and score on the rest."""

from __future__ import annotations

import random
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from unposed3d.asset import Vehicle
from unposed3d.asset.viewing import to_image
from unposed3d.datasets import PosedCar, PosedFrame
from unposed3d.evaluation.appearance import Judge
from unposed3d.evaluation.surfaces import compare_surfaces
from unposed3d.fitting.survey import survey
from unposed3d.geometry.cameras import azimuth_error
from unposed3d.geometry.images import mask_box
from unposed3d.losses import Lpips
from unposed3d.photos import load_photo
from unposed3d.reconstruction import reconstruct
from unposed3d.runtime.errors import InputError, NoVehicleError
from unposed3d.runtime.files import PathLike


@dataclass(frozen=True)
class Trial:
    """One car, reconstructed from `photos` photos. A refused one has no vehicle, and says why."""

    car: PosedCar
    inputs: list[int]
    vehicle: Vehicle | None
    scores: dict[str, float]
    azimuth_errors: list[float]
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


def _size_errors(vehicle: Vehicle, car: PosedCar) -> dict[str, float]:
    errors = (torch.tensor([vehicle.length, vehicle.width, vehicle.height]) / car.size - 1).abs()
    return dict(zip(("length", "width", "height"), errors.tolist(), strict=True))


@torch.no_grad()
def run_trials(
    cars: Sequence[PosedCar], photo_counts: Sequence[int], refine: bool = True, model: PathLike | None = None
) -> Iterator[Trial]:
    for car in cars:
        if not 0 < min(photo_counts) <= max(photo_counts) < len(car.frames):
            raise InputError(f"{car.name} has {len(car.frames)} photos: use from 1 to {len(car.frames) - 1} as inputs")
    lpips = Lpips()
    for rank, car in enumerate(cars):
        judge = Judge(car.frames, lpips)
        for count in photo_counts:
            inputs = input_frames(count, rank, len(car.frames))
            frames = [car.frames[index] for index in inputs]
            try:
                vehicle = reconstruct([frame.photo for frame in frames], refine=refine, model=model)
                zoomed = count == 1 and reconstruct([_cropped_and_zoomed(frames[0], rank)], refine=refine, model=model)
            except (InputError, NoVehicleError) as error:
                yield Trial(car, inputs, None, {}, [], str(error))
                continue
            targets = [index for index in range(len(car.frames)) if index not in inputs]
            scores = judge.score(vehicle.with_length(float(car.size[0])).splats, targets) | _size_errors(vehicle, car)
            if zoomed:
                scores["zoomed_length"] = _size_errors(zoomed, car)["length"]
                scores |= compare_surfaces(vehicle, survey([frame.load() for frame in car.frames], car.size))
            pairs = zip(vehicle.cameras, frames, strict=True)
            yield Trial(car, inputs, vehicle, scores, [float(azimuth_error(a.camera, b.camera)) for a, b in pairs])


def summarize(trials: Sequence[Trial]) -> dict[str, float]:
    """Means over the cars, the median azimuth error over their photos, and how many were refused."""
    scored = [trial for trial in trials if not trial.refusal]
    summary: dict[str, float] = {"cars": len(trials), "refused": len(trials) - len(scored)}
    if scored:
        summary |= {name: statistics.fmean(trial.scores[name] for trial in scored) for name in scored[0].scores}
        summary["azimuth"] = statistics.median(error for trial in scored for error in trial.azimuth_errors)
    return summary
