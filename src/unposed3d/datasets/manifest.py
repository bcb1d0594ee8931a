"""Any fleet's log as JSON Lines: one line for each view of a car, in any order. docs/datasets.md lists the keys."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Iterator
from pathlib import Path
from statistics import mode
from typing import Any

import torch

from unposed3d.asset.category import Category
from unposed3d.datasets.calibration import checked_intrinsics, checked_pose, checked_vehicle_size
from unposed3d.datasets.cars import Car
from unposed3d.datasets.parsing import grouped, numbers, read_lines, relative_path
from unposed3d.geometry.lens import Distortion
from unposed3d.photos.observation import Observation
from unposed3d.runtime.reading import parse_json, reading

FORMAT_VERSION = 1
SUFFIXES = (".jsonl", ".ndjson")
FILE_NAME = "manifest.jsonl"
KEYS = (
    "car_id",
    "image",
    "box",
    "mask",
    "intrinsics",
    "distortion",
    "pose",
    "size",
    "visible",
    "obstacles",
    "category",
    "format_version",
)
CATEGORIES = {str(category): category for category in Category}  # a log's other classes are left to the model


def _file(source: Path) -> Path:
    return source / FILE_NAME if source.is_dir() else source


def recognises(source: Path) -> bool:
    return _file(source).suffix.lower() in SUFFIXES and _file(source).is_file()


@functools.lru_cache(1024)
def _meant(key: str) -> list[str]:
    return difflib.get_close_matches(key.lower(), KEYS, 1, cutoff=0.85)


def _box(values: Any) -> tuple[float, float, float, float]:
    x0, y0, x1, y1 = numbers(values, "a box", 4).tolist()
    if x1 <= x0 or y1 <= y0:
        raise ValueError("a box must be x0, y0, x1, y1 with x0 < x1 and y0 < y1")
    return x0, y0, x1, y1


def _distortion(entry: Any) -> Distortion:
    return Distortion(entry["model"], entry["coefficients"]) if isinstance(entry, dict) else Distortion("opencv", entry)


def _parse(folder: Path, line: str) -> Car:
    """One line, as a car with one view."""
    entry = parse_json(line)
    if not isinstance(entry, dict):
        raise ValueError("each line must be one JSON object")
    if entry.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise ValueError("it is for a newer unposed3d; upgrade to read it")
    for key in entry:  # other keys are the log's own business, but a misspelt one would be lost in silence
        if (meant := _meant(key)) and meant[0] not in entry:
            raise ValueError(f"it has `{key}`; did you mean `{meant[0]}`?")
    car = int(car) if isinstance(car := entry["car_id"], float) and car.is_integer() else car
    if type(car) not in (str, int) or car == "":
        raise ValueError("car_id must be text or a whole number")
    given = {key: value for key, value in entry.items() if value is not None}
    if "box" not in entry and "mask" not in given:
        raise ValueError('it needs a box or a mask; "box": null takes the most prominent car')
    if "intrinsics" not in given and given.keys() & {"distortion", "pose"}:
        raise ValueError("a distortion or a pose needs intrinsics")
    if not 0 <= (visible := float(given.get("visible", 1))) <= 1:
        raise ValueError("visible must be from 0 to 1")
    frame = Observation(
        relative_path(folder, entry["image"]),
        _box(given["box"]) if "box" in given else None,
        relative_path(folder, given["mask"]) if "mask" in given else None,
        checked_intrinsics(given["intrinsics"]) if "intrinsics" in given else None,
        _distortion(given["distortion"]) if "distortion" in given else None,
        checked_pose(given["pose"]) if "pose" in given else None,
        visible,
        obstacles=tuple(map(_box, given.get("obstacles", ()))),
    )
    size = checked_vehicle_size(given["size"]) if "size" in given else None
    return Car(str(car), (frame,), size, category=CATEGORIES.get(str(given.get("category")).strip().lower()))


def _checked_lines(path: Path) -> Iterator[tuple[str, str]]:
    for where, line in read_lines(path):
        with reading(where):
            car = _parse(path.parent, line).name
        yield car, line


def read(source: Path) -> Iterator[Car]:
    """Every line is checked before the first car is given."""
    path = _file(source)
    for car, lines in grouped(_checked_lines(path)):
        views = [_parse(path.parent, line) for line in lines]
        sizes = [view.size for view in views if view.size is not None]
        size = torch.stack(sizes).median(0).values if sizes else None
        category = mode([view.category for view in views if view.category] or [None])
        yield Car(car, tuple(view.frames[0] for view in views), size, category=category)
