"""The benchmark on driving logs: heading and size from one boxed view, and the asset's look from a later one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from rich.progress import track
from torch import Tensor

from unposed3d.asset import Category, Vehicle
from unposed3d.datasets import Car, Observation, kitti, nurec, read_cars, recognise_layout
from unposed3d.datasets.kitti.labels import Label
from unposed3d.datasets.posed import PosedFrame
from unposed3d.evaluation.appearance import FULL_DETAIL, Target, beside_its_photo
from unposed3d.evaluation.labelled import WORST_AZIMUTH, build
from unposed3d.evaluation.results import REFUSALS, Job, Results, Scores, Sheet, means
from unposed3d.evaluation.surfaces import SIZE_FIGURES, size_errors, size_of
from unposed3d.geometry.cameras import azimuth_error
from unposed3d.geometry.views import View
from unposed3d.losses import Lpips
from unposed3d.photos import CarFinder, load_photo
from unposed3d.photos.regions import tight_box
from unposed3d.runtime.errors import InputError

LEAST_HEIGHT = 40  # pixels
MOST_TRUNCATION = 0.3
LEAST_VISIBLE = 0.6  # outside KITTI, which has levels
FRAMES_LATER = 5
WRONG_WAY = 45  # degrees
VANS = " vans"  # ends the name of their group
CONSTANT_SIZE = (3.9, 1.6, 1.55)
FIGURES = {
    "azimuth": ("Median azimuth error, °", ".1f"),
    "wrong_way": (f"Over {WRONG_WAY}° off", ".1%"),
    **SIZE_FIGURES,
    **{f"constant_{key}": (f"{label} of a constant size", style) for key, (label, style) in SIZE_FIGURES.items()},
    "factor": ("Length factor: median of reported ÷ labelled", ".2f"),
    "scatter": ("Length scatter, without that factor", ".1%"),
    "constant_scatter": ("Length scatter of a constant size", ".1%"),
    "refused": ("Refused", ".1%"),
    "lpips": ("LPIPS in other views", ".3f"),
    "targets": ("Other views scored", "d"),
    "views": ("Views", "d"),
    "vehicles": ("Vehicles", "d"),
}


@dataclass(frozen=True)
class Case:
    """The photos that one asset is made from, and those that it is drawn into."""

    inputs: Sequence[Observation]
    targets: Sequence[Observation] = ()


@dataclass(frozen=True)
class Subject:
    group: str  # the table's column
    name: str
    size: Tensor
    cases: list[Case]


@dataclass(frozen=True)
class StreetTrial:
    case: Case
    azimuth_errors: list[float]  # one for each input
    scores: Scores = field(default_factory=dict)
    targets: int = 0
    refusal: str = ""
    length: float | None = None


def _is_selected(label: Label) -> bool:
    tall = label.box[3] - label.box[1] >= LEAST_HEIGHT
    return label.kind in kitti.KINDS and tall and label.occlusion in (0, 1) and label.truncation <= MOST_TRUNCATION


def _is_usable(frame: Observation) -> bool:
    known = frame.pose is not None and frame.intrinsics is not None and frame.visible >= LEAST_VISIBLE
    return known and frame.box is not None and frame.box[3] - frame.box[1] >= LEAST_HEIGHT


def _kitti_cases(car: Car) -> list[Case]:
    if len(car.frames) == 1:
        return [Case(car.frames)]
    views = {int(frame.photo.stem): [frame] for frame in car.frames}
    return [Case(view, views.get(number + FRAMES_LATER, ())) for number, view in views.items()]


def _nurec_case(car: Car) -> Case:
    boxed = [replace(frame, box=tight_box(PosedFrame(frame).read_mask())) for frame in car.frames]
    return Case(boxed, nurec.reserved_frames(car))


def subjects(data: Path) -> Iterator[Subject]:
    layout = recognise_layout(data)
    for car in kitti.read(data, _is_selected) if layout == "kitti" else read_cars(data, layout):
        if layout == "kitti":
            group, cases = car.name.partition("/")[0] + VANS * (car.category == Category.VAN), _kitti_cases(car)
        elif layout == "nurec":
            group, cases = layout, [_nurec_case(car)]
        else:
            group, cases = layout, [Case([frame]) for frame in car.frames if _is_usable(frame)]
        if cases and car.size is not None:
            yield Subject(group, car.name, car.size, cases)


def _masked(frame: Observation, car_height: int = FULL_DETAIL) -> View | None:
    """Under the data set's mask or an automatic one, if the finder sees a car there."""
    try:
        sighting = CarFinder(keep_plates=True, keep_people=True).find(load_photo(frame.photo), frame.box, frame.mask)
    except REFUSALS:
        return None
    return PosedFrame(frame).view(sighting.photo, sighting.mask, car_height)


def _appearance(vehicle: Vehicle, case: Case, length: float, lpips: Lpips, sheet: Sheet) -> list[Scores]:
    splats = vehicle.with_length(length).splats
    targets = [Target(view, lpips) for frame in case.targets if (view := _masked(frame))]
    if targets and sheet.has_room:
        sheet.add(*(tile for target in targets for tile in target.pair(splats)))
    return [target.score(splats) for target in targets]


def _run_subject(job: Job, subject: Subject, lpips: Lpips, sheets: dict[str, Sheet]) -> Iterator[StreetTrial]:
    for case in subject.cases:
        try:
            vehicle = build(job, case.inputs)
        except REFUSALS as error:
            yield StreetTrial(case, [WORST_AZIMUTH] * len(case.inputs), refusal=str(error))
            continue
        pairs = zip(vehicle.cameras, case.inputs, strict=True)
        errors = [float(azimuth_error(found.camera, PosedFrame(frame).camera)) for found, frame in pairs]
        # One row for a vehicle, from the middle of its track.
        shown = case is subject.cases[max(len(subject.cases) - FRAMES_LATER, 0) // 2]
        looks = _appearance(vehicle, case, float(subject.size[0]), lpips, sheets["targets"] if shown else Sheet(0))
        if shown and sheets["cars"].has_room and (view := _masked(case.inputs[0])):
            sheets["cars"].add(*beside_its_photo(view, vehicle))
        yield StreetTrial(
            case, errors, size_errors(size_of(vehicle), subject.size) | means(looks), len(looks), length=vehicle.length
        )


def weighted_median(values: Sequence[float], weights: Sequence[float]) -> float:
    """With equal weights, the usual median."""
    around = np.quantile(values, [0.5 - 1e-9, 0.5 + 1e-9], weights=weights, method="inverted_cdf")
    return float(around.mean())


def factor_and_scatter(ratios: Sequence[float]) -> tuple[float, float]:
    """The median of reported over labelled sizes, and the mean relative error once it is divided out."""
    factor = float(np.median(ratios))
    return factor, float(np.abs(np.divide(ratios, factor) - 1).mean())


def _length_scores(vehicles: Sequence[tuple[Subject, list[StreetTrial]]]) -> Scores:
    pairs = [(trial.length, float(each.size[0])) for each, trials in vehicles for trial in trials if trial.length]
    if not pairs:
        return {}
    factor, scatter = factor_and_scatter([reported / labelled for reported, labelled in pairs])
    constant = factor_and_scatter([1 / labelled for _, labelled in pairs])[1]
    return {"factor": factor, "scatter": scatter, "constant_scatter": constant}


def summarize(vehicles: Sequence[tuple[Subject, list[StreetTrial]]]) -> Scores:
    """Each vehicle weighs the same, however many views it has."""
    errors, weights, each = [], [], []
    for subject, trials in vehicles:
        own = [error for trial in trials for error in trial.azimuth_errors]
        errors += own
        weights += [1 / len(own)] * len(own)
        scores = means({"refused": bool(trial.refusal), **trial.scores} for trial in trials)
        scores |= {f"constant_{key}": error for key, error in size_errors(CONSTANT_SIZE, subject.size).items()}
        each.append(scores | {"wrong_way": sum(error > WRONG_WAY for error in own) / len(own)})
    targets = sum(trial.targets for _, trials in vehicles for trial in trials)
    counts = {"views": len(errors), "vehicles": len(vehicles), "targets": targets}
    return {**counts, "azimuth": weighted_median(errors, weights), **means(each), **_length_scores(vehicles)}


def run(job: Job) -> Results:
    found = list(subjects(job.data))
    vans = [subject for subject in found if subject.group.endswith(VANS)]  # too few to thin
    chosen = [subject for subject in found if not subject.group.endswith(VANS)][:: job.every] + vans
    if not chosen:
        raise InputError(f"{job.data} has no car with a size, and a clear view with a box, intrinsics and a pose")
    lpips, sheets = Lpips(), {"cars": job.sheet(), "targets": job.sheet()}
    done = [(subject, list(_run_subject(job, subject, lpips, sheets))) for subject in track(chosen, "Evaluating")]
    groups = dict.fromkeys(subject.group for subject in chosen)
    summary = {group: summarize([entry for entry in done if entry[0].group == group]) for group in groups}
    cars = done[: len(chosen) - len(vans)]
    records = [
        {
            "car": subject.name,
            "inputs": [frame.photo.name for frame in trial.case.inputs],
            "refusal": trial.refusal,
            "azimuth_errors": trial.azimuth_errors,
            **trial.scores,
        }
        for subject, trials in done
        for trial in trials
    ]
    return Results(
        "Frames",
        FIGURES,
        summary | ({"all": summarize(cars)} if len({subject.group for subject, _ in cars}) > 1 else {}),
        records,
        sheets,
    )
