"""Recognising a data set's layout, and reading its cars."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

from unposed3d.datasets import cfv, colmap, folders, kitti, madcars, manifest, nerfstudio, nurec, nuscenes, realcar
from unposed3d.datasets.cars import Car
from unposed3d.datasets.kitti import raw as kitti_raw
from unposed3d.datasets.parsing import read_header
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike
from unposed3d.runtime.reading import reading

Layout = Literal[
    "manifest",
    "kitti-raw",
    "kitti",
    "nuscenes",
    "cfv",
    "mad-cars",
    "nerfstudio",
    "3drealcar",
    "colmap",
    "nurec",
    "folders",
]


@dataclass(frozen=True)
class Reader:
    recognises: Callable[[Path], bool]
    read: Callable[[Path], Iterator[Car]]


# The first that recognises a source reads it.
READERS: dict[Layout, Reader] = {
    "cfv": Reader(cfv.recognises, cfv.read),
    "manifest": Reader(manifest.recognises, manifest.read),
    "kitti-raw": Reader(kitti_raw.recognises, kitti_raw.read),
    "kitti": Reader(kitti.recognises, kitti.read),
    "nuscenes": Reader(nuscenes.recognises, nuscenes.read),
    "mad-cars": Reader(madcars.recognises, madcars.read),
    "nerfstudio": Reader(nerfstudio.LAYOUT.recognises, nerfstudio.LAYOUT.read),
    "3drealcar": Reader(realcar.LAYOUT.recognises, realcar.LAYOUT.read),
    "colmap": Reader(colmap.LAYOUT.recognises, colmap.LAYOUT.read),
    "nurec": Reader(nurec.recognises, nurec.read),
    "folders": Reader(lambda source: True, folders.read),
}


def recognise_layout(source: PathLike) -> Layout:
    with reading(source := Path(source)):
        if not source.exists():
            raise InputError(f"{source} doesn't exist")
        layout = next(name for name, reader in READERS.items() if reader.recognises(source))
        if layout == "folders" and source.is_file() and not folders.is_footage(source):
            raise InputError(_why_unread(source))
        return layout


def _why_unread(file: Path) -> str:
    if file.suffix.lower() != ".csv":
        return f"{file} is not a photo, a video, a .jsonl manifest or a .csv table; of a data set, give the folder"
    columns = "image_path and angle, or car_id and view_id"
    return f"{file} must start with the columns {columns}, not with {read_header(file)[0][:8]}"


def read_cars(source: PathLike, layout: Layout | None = None) -> Iterator[Car]:
    """The cars of a data set, one at a time and always in the same order. No photo is decoded."""
    layout = layout or recognise_layout(source)
    if layout not in READERS:
        raise InputError(f"there is no layout called {layout}; choose from {', '.join(READERS)}")
    cars = (car for car in READERS[layout].read(Path(source)) if car.frames)
    if (first := next(cars, None)) is None:
        hint = ", where each is a photo, a video, or a subfolder with those directly inside" * (layout == "folders")
        raise InputError(f"{source} holds no cars in the `{layout}` layout{hint}")
    return chain([first], cars)
