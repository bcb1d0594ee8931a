"""Listing the cars to export, under names that are safe in files and catalogs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from os.path import abspath
from pathlib import Path

from unposed3d.asset import Vehicle
from unposed3d.asset.collection import asset_folders
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike

Source = Vehicle | PathLike
Sources = Source | Iterable[Source] | Mapping[str, Source]
UNNAMED = "vehicle"
LONGEST_STEM = 60  # characters, which fit a file name even at four bytes each


def file_stem(name: str) -> str:
    """The name in characters that every file system and mesh format accepts."""
    return re.sub(r"[^\w-]+", "_", name)


def name_sources(sources: Sources) -> dict[str, Vehicle | Path]:
    """Each vehicle, or its folder, under a name whose file stem no other shares."""
    named: dict[str, Vehicle | Path] = {}
    taken = set()
    for wanted, source in _listed(sources):
        # OpenSCENARIO reads a leading $ as a parameter.
        plain = "".join(letter if letter.isprintable() else "_" for letter in wanted).lstrip("$")[:LONGEST_STEM]
        names = ((plain or UNNAMED) + (f"-{number}" if number > 1 else "") for number in count(1))
        name = next(name for name in names if file_stem(name).casefold() not in taken)
        taken.add(file_stem(name).casefold())
        named[name] = source
    if not named:
        raise InputError("no vehicles were given to export")
    return named


def _listed(sources: Sources) -> Iterator[tuple[str, Vehicle | Path]]:
    if isinstance(sources, Mapping):
        yield from ((str(name), car if isinstance(car, Vehicle) else Path(car)) for name, car in sources.items())
        return
    for source in sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]:
        if isinstance(source, Vehicle):
            yield UNNAMED, source
        else:
            yield from ((Path(abspath(folder)).name, folder) for folder in asset_folders(source))
