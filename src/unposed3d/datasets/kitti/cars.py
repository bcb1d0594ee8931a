"""KITTI's object and tracking benchmarks. Each track is one car, and so is each label of an object frame."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from unposed3d.asset.category import Category
from unposed3d.datasets.calibration import checked_size
from unposed3d.datasets.cars import Car
from unposed3d.datasets.kitti.calibration import Calibration, read_calibration
from unposed3d.datasets.kitti.frames import KittiFrame, kitti_folders, object_frames, sequence_labels, sequences
from unposed3d.datasets.kitti.labels import DONT_CARE, Label, read_labels
from unposed3d.photos.observation import Corners, Observation
from unposed3d.runtime.reading import reading

KINDS = {"Car": Category.CAR, "Van": Category.VAN}
# Rough shares for KITTI's levels.
UNHIDDEN = {0: 1.0, 1: 0.75, 2: 0.4, 3: 0.5}
INSIDE = {0: 1.0, 1: 0.7, 2: 0.3}


def recognises(source: Path) -> bool:
    return bool(kitti_folders(source))


def read(source: Path, keep: Callable[[Label], bool] = lambda label: label.kind in KINDS) -> Iterator[Car]:
    """Cars named `object/FRAME-ROW` or `tracking/SEQUENCE-TRACK`, each with the views whose labels pass `keep`."""
    for folder in kitti_folders(source):
        for frame in object_frames(folder):
            calibration = read_calibration(frame.calibration)
            labels = read_labels(frame.labels)
            for row, label in enumerate(labels):
                if keep(label):
                    yield _car(f"object/{frame.name}-{row}", [(frame, label, labels)], calibration)
        for frames in sequences(folder):
            calibration, tracks = read_calibration(frames[0].calibration), defaultdict(list)
            for frame, labels in zip(frames, sequence_labels(frames), strict=True):
                for label in filter(keep, labels):
                    tracks[label.track or 0].append((frame, label, labels))
            for track in sorted(tracks):
                yield _car(f"tracking/{frames[0].sequence}-{track}", tracks[track], calibration)


def _car(name: str, views: list[tuple[KittiFrame, Label, list[Label]]], calibration: Calibration) -> Car:
    """Each view is a frame, the car's label in it, and all its labels."""
    frames = tuple(
        Observation(
            frame.image,
            label.box,
            intrinsics=calibration.intrinsics,
            pose=calibration.rectified_to_camera @ label.pose,
            visible=_visible(label),
            obstacles=tuple(_obstacles(label, others)),
        )
        for frame, label, others in views
    )
    with reading(views[0][0].labels):
        size = torch.stack([checked_size(label.size) for _, label, _ in views]).median(0).values
    return Car(name, frames, size, category=KINDS.get(views[0][1].kind))


def _obstacles(car: Label, labels: list[Label]) -> Iterator[Corners]:
    """The boxes of the nearer things that overlap the car's."""
    x0, y0, x1, y1 = car.box
    for other in labels:
        left, top, right, bottom = other.box
        overlaps = left < x1 and x0 < right and top < y1 and y0 < bottom
        if overlaps and other.kind != DONT_CARE and math.hypot(*other.location) < math.hypot(*car.location):
            yield other.box


def _visible(label: Label) -> float:
    inside = 1 - label.truncation if label.frame is None else INSIDE.get(round(label.truncation), 1.0)
    return min(max(inside, 0.0), 1.0) * UNHIDDEN.get(label.occlusion, 1.0)
