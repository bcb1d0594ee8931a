"""Listing the cars to export, under names that are safe in files and catalogs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from os.path import abspath
from pathlib import Path

from unposed3d.asset import Vehicle
from unposed3d.asset.collection import MIN_CONFIDENCE, Selection
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike
from unposed3d.runtime.names import folded, plain_text

Source = Vehicle | PathLike
Sources = Source | Iterable[Source] | Mapping[str, Source]
UNNAMED = "vehicle"
LONGEST_STEM = 60  # characters, which fit a file name even at four bytes each


def file_stem(name: str) -> str:
    """The name in characters that every file system and mesh format accepts."""
    return plain_text(name, "_", also="_-")


@dataclass(frozen=True)
class Listing:
    cars: dict[str, Vehicle | Path]  # each vehicle, or its folder, under a name whose file stem no other shares
    left_out: list[str]  # the names of a library's other cars
    warnings: list[str]

    @staticmethod
    def of(sources: Sources, min_confidence: float = MIN_CONFIDENCE) -> Listing:
        if isinstance(sources, Mapping):
            cars = [(str(name), car if isinstance(car, Vehicle) else Path(car)) for name, car in sources.items()]
            return Listing(_named_apart(cars), [], [])
        cars, left_out, warnings = [], list[str](), list[str]()
        for source in sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]:
            if isinstance(source, Vehicle):
                cars.append((UNNAMED, source))
                continue
            selection = Selection.at(source, min_confidence)
            cars += [(Path(abspath(folder)).name, folder) for folder in selection.used]
            left_out += [folder.name for folder in (*selection.doubtful, *selection.rejected)]
            warnings += selection.warnings
        return Listing(_named_apart(cars), left_out, warnings)


def _named_apart(cars: Iterable[tuple[str, Vehicle | Path]]) -> dict[str, Vehicle | Path]:
    named: dict[str, Vehicle | Path] = {}
    taken = set()
    for wanted, source in cars:
        # OpenSCENARIO reads a leading $ as a parameter.
        plain = "".join(letter if letter.isprintable() else "_" for letter in wanted).lstrip("$")[:LONGEST_STEM]
        names = ((plain or UNNAMED) + (f"-{number}" if number > 1 else "") for number in count(1))
        name = next(name for name in names if folded(file_stem(name)) not in taken)
        taken.add(folded(file_stem(name)))
        named[name] = source
    if not named:
        raise InputError("no vehicles were given to export")
    return named
