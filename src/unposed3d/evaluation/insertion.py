"""The benchmark of inserted cars: whether a detector finds them, whether their labels are true, and how fast it is."""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from PIL import Image
from rich.progress import track
from torch import Tensor
from torchvision.ops import box_iou
from transformers import DetrForObjectDetection, DetrImageProcessor

from unposed3d.asset.collection import asset_folders
from unposed3d.asset.viewing import to_image
from unposed3d.datasets.kitti.frames import KittiFrame, kitti_folders, object_frames, sequence_labels, sequences
from unposed3d.datasets.kitti.labels import Label, format_label, parse_label, read_labels
from unposed3d.evaluation.results import Job, Results, Scores
from unposed3d.evaluation.street import LEAST_HEIGHT
from unposed3d.geometry.boxes import moved
from unposed3d.photos import CarFinder
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.hub import load_pretrained
from unposed3d.scene import Box, Composite, Frame, Insertion, Placement, Scene, insert, kitti_rows
from unposed3d.scene.augmenting.filling import Filling
from unposed3d.scene.augmenting.traffic import tyre_prints
from unposed3d.scene.world import kitti

SEEDS = (0, 1, 2)
LEAST_SCORE, LEAST_IOU = 0.9, 0.7
MOST_TRUNCATION = 0.15  # as for KITTI's easy cars
ROAD_POINTS, ROAD_REACH, ROAD_SLACK = 5, 2.0, 0.5  # the road under a wheel: so many points, within these metres
WHEEL_TOLERANCE = 0.1  # metres
TIMED_CARS = 3
FIGURES = {
    "found": ("Clear cars that DETR finds as a car", ".1%"),
    "found_or_truck": ("As a car or a truck", ".1%"),
    "clear": (f"Clear cars: unhidden, and {LEAST_HEIGHT} px or taller", "d"),
    "cars": ("All cars", "d"),
    "points_inside": ("New lidar points inside their label's box", ".2%"),
    "wheels_on_road": (f"Wheels within {100 * WHEEL_TOLERANCE:.0f} cm of the lidar's road", ".1%"),
    "usual_wheel": ("Median wheel's distance from it, m", ".3f"),
    "worst_wheel": ("Worst wheel's, m", ".3f"),
    "unmeasured_wheels": ("Wheels with no lidar point near", "d"),
    "overlaps": ("Boxes that overlap", "d"),
    "seconds": (f"Median frame with {TIMED_CARS} harmonized cars, s", ".3f"),
    "slowest": ("Slowest such frame, s", ".3f"),
    "frames": ("Frames", "d"),
}


@dataclass(frozen=True)
class InsertionTrial:
    """One car in one frame. A real one has only the first fields."""

    frame: str
    found: list[str] | None  # the kinds that the detector takes it for; None unless it is clear
    asset: str | None = None
    seed: int | None = None
    points: int = 0
    points_inside: int = 0
    wheels: tuple[float | None, ...] = ()  # metres over the road
    overlaps: int = 0


class Detector:
    """Stock DETR, with its own processor and in float32."""

    def __init__(self) -> None:
        self.network = load_pretrained(DetrForObjectDetection, CarFinder().detector)
        self.processor = DetrImageProcessor()

    def finds(self, image: Image.Image, labels: Sequence[Label]) -> list[list[str] | None]:
        """The kinds of object that it finds at each label that is clear."""
        if not any(map(is_clear, labels)):
            return [None] * len(labels)
        output = self.network(**self.processor(image, return_tensors="pt"))
        (found,) = self.processor.post_process_object_detection(output, LEAST_SCORE, [image.size[::-1]])
        matches = box_iou(torch.tensor([label.box for label in labels]), found["boxes"]) >= LEAST_IOU
        kinds = [[self.network.config.id2label[index] for index in found["labels"][row].tolist()] for row in matches]
        return [kind if is_clear(label) else None for label, kind in zip(labels, kinds, strict=True)]


def is_clear(label: Label) -> bool:
    tall = label.box[3] - label.box[1] >= LEAST_HEIGHT
    return tall and label.occlusion == 0 and label.truncation <= MOST_TRUNCATION


def lidar_frames(data: Path) -> Iterator[tuple[KittiFrame, list[Label]]]:
    for folder in kitti_folders(data):
        yield from ((files, read_labels(files.labels)) for files in object_frames(folder) if files.lidar.exists())
        for run in sequences(folder):
            yield from (pair for pair in zip(run, sequence_labels(run), strict=True) if pair[0].lidar.exists())


def wheel_heights(contacts: Tensor, points: Tensor) -> tuple[float | None, ...]:
    """Over the median of the nearest lidar points, which owes nothing to the ground that the car was placed on."""
    heights = []
    for contact in contacts:
        away, over = (points - contact)[:, :2].norm(dim=-1), contact[2] - points[:, 2]
        near = (away < ROAD_REACH) & (over.abs() < ROAD_SLACK)
        heights.append(float(over[near][away[near].argsort()[:ROAD_POINTS]].median()) if near.any() else None)
    return tuple(heights)


def _inserted(name: str, insertion: Insertion, composite: Composite, detector: Detector) -> dict[int, InsertionTrial]:
    """By each car's number. Boxes are taken as they are written, to two decimals."""
    labels = {number: parse_label(format_label(label)) for number, label in kitti_rows.car_labels(composite).items()}
    boxes = {number: Box.at_pose(kitti.to_world() @ label.pose, label.size) for number, label in labels.items()}
    assert composite.sweep
    points, trials = moved(composite.sweep.rows[:, :3], composite.sweep.to_world), {}
    for (number, box), found in zip(boxes.items(), detector.finds(composite.image, list(labels.values())), strict=True):
        car, own = insertion.trajectories[number - 1].at(0), points[composite.point_instances == number]
        others = itertools.chain(boxes.values(), (thing.box for thing in composite.frame.objects))
        trials[number] = InsertionTrial(
            name,
            found,
            points=len(own),
            points_inside=int(box.contains(own).sum()),
            wheels=wheel_heights(moved(tyre_prints(car.vehicle), car.pose), composite.frame.points),
            overlaps=sum(box.overlaps(other) for other in others if other is not box),
        )
    return trials


def frame_seconds(frame: Frame, insertion: Insertion, clock: Callable[[], float] = time.perf_counter) -> float:
    """From a frame's pixels and points to its composite, with cars that are harmonized and have been drawn before."""
    cars = [Placement(trip.lit, trip.box(0).position[:2], trip.box(0).heading) for trip in insertion.trajectories]
    for _ in range(2):
        start = clock()
        insert(Scene([replace(frame)]), cars, harmonize=False, segment=False)[0]
    return clock() - start


def summarize(trials: Sequence[InsertionTrial]) -> Scores:
    clear = [trial.found for trial in trials if trial.found is not None]
    scores: Scores = {"clear": len(clear), "cars": len(trials)}
    if clear:
        scores["found"] = statistics.fmean("car" in kinds for kinds in clear)
        scores["found_or_truck"] = statistics.fmean("car" in kinds or "truck" in kinds for kinds in clear)
    if points := sum(trial.points for trial in trials):
        scores["points_inside"] = sum(trial.points_inside for trial in trials) / points
    wheels = [height for trial in trials for height in trial.wheels]
    if measured := [abs(height) for height in wheels if height is not None]:
        scores["wheels_on_road"] = statistics.fmean(height <= WHEEL_TOLERANCE for height in measured)
        scores |= {"usual_wheel": statistics.median(measured), "worst_wheel": max(measured)}
        scores |= {"unmeasured_wheels": wheels.count(None), "overlaps": sum(trial.overlaps for trial in trials)}
    return scores


def run(job: Job, library: Path | None, seeds: Sequence[int] = SEEDS) -> Results:
    """Fill every frame that has lidar as `augment` does, once for each seed."""
    if library is None:
        raise InputError("the insertion benchmark needs --library, a folder of assets")
    assets, frames = asset_folders(library), list(lidar_frames(job.data))[:: job.every]
    if not frames:
        raise InputError(f"{job.data} has no KITTI frame with lidar")
    detector, sheet = Detector(), job.sheet()
    real, inserted, times = [], [], []
    for files, labels in track(frames, "Evaluating"):
        frame, name = kitti.read_frame(files, labels), str(files.image.relative_to(job.data))
        cars = [label for label in labels if label.kind == "Car"]
        real += [InsertionTrial(name, found) for found in detector.finds(to_image(frame.image / 255), cars)]
        for seed in seeds:
            insertion, used = Filling(seed).fill(frame, assets)
            composite = insertion[0]
            trials = _inserted(name, insertion, composite, detector)
            inserted += [replace(trial, asset=used[number - 1].name, seed=seed) for number, trial in trials.items()]
            if seed == seeds[0]:
                sheet.add(composite.pixels / 255)
                times += [frame_seconds(frame, insertion)] if len(used) == TIMED_CARS else []
    speed = {"seconds": statistics.median(times), "slowest": max(times)} if times else {}
    summary = {
        "inserted": summarize(inserted) | speed | {"frames": len(frames) * len(seeds)},
        "real": summarize(real) | {"frames": len(frames)},
    }
    return Results("Cars", FIGURES, summary, [asdict(trial) for trial in (*inserted, *real)], {"frames": sheet})
