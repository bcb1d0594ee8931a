"""Recognising a data set's layout, and reading its cars."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

from unposed3d.datasets import folders, kitti
from unposed3d.datasets.cars import Car
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike

Layout = Literal["kitti", "folders"]


@dataclass(frozen=True)
class Reader:
    recognises: Callable[[Path], bool]
    read: Callable[[Path], Iterator[Car]]


READERS: dict[Layout, Reader] = {
    "kitti": Reader(kitti.recognises, kitti.read),
    "folders": Reader(lambda source: True, folders.read),
}


def recognise_layout(source: PathLike) -> Layout:
    if not Path(source).exists():
        raise InputError(f"{source} doesn't exist")
    return next(name for name, reader in READERS.items() if reader.recognises(Path(source)))


def read_cars(source: PathLike, layout: Layout | None = None) -> Iterator[Car]:
    """The cars of a data set, one at a time and always in the same order. No photo is opened."""
    layout = layout or recognise_layout(source)
    cars = (car for car in READERS[layout].read(Path(source)) if car.frames)
    if (first := next(cars, None)) is None:
        raise InputError(f"{source} holds no cars in the `{layout}` layout")
    return chain([first], cars)
