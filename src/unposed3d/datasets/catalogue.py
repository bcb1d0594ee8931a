"""Single photos of named models, sized by looking the names up in Transport Canada's specifications.

The photos' folder holds `models.csv` (`photo`, and `model` like "Audi TTS Coupe 2012") and, for each photo
NAME.EXT, a NAME.mask.png.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from unposed3d.runtime.errors import InputError, brief_reason

# Words for a body in a photo's label, and what the specifications call it.
BODIES = {
    "SEDAN": {"SEDAN"},
    "COUPE": {"COUPE"},
    "CONVERTIBLE": {"CONV", "CONVERTIBLE", "CABRIOLET", "ROADSTER"},
    "HATCHBACK": {"HATCH", "HATCHBACK"},
    "WAGON": {"WAGON"},
    "CREW": {"CREW", "CREWCAB"},
    "EXTENDED": {"EXT"},
    "REGULAR": {"REG"},
}
FILLER = {"SUV", "MINIVAN", "VAN", "CARGO", "PICKUP", "CAB", "CLASS", "SERIES", "AND"}
AGREEMENT = 0.25  # the most that a model's trims may differ in length


@dataclass(frozen=True)
class Specification:
    words: frozenset[str]  # of the make and the model
    first_year: int
    size: tuple[float, ...]


@dataclass(frozen=True)
class CatalogueModel:
    name: str
    size: Tensor  # length, width, height
    photos: tuple[Path, ...]


def _words(text: str) -> list[str]:
    return re.findall(r"[A-Z0-9]+", text.upper())


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return [{key.strip(): value for key, value in row.items() if key} for row in csv.DictReader(file)]


def _read_specifications(folder: Path) -> list[Specification]:
    found = []
    for row in (row for path in sorted(folder.glob("*.csv")) for row in _rows(path)):
        year, *centimetres = (row[key] for key in ("MYR", "OL", "OW", "OH"))
        if all(value and value.strip().isdecimal() for value in (year, *centimetres)):
            words = frozenset(_words(f"{row['MAKE']} {row['MODEL']}"))
            found.append(
                Specification(words, 1950 + (int(year) + 50) % 100, tuple(int(cm) / 100 for cm in centimetres))
            )
    return found


def published_size(name: str, specifications: list[Specification]) -> Tensor | None:
    """The size of the model called `name`, unless it is missing or its trims disagree."""
    *words, year = _words(name)
    wanted = set(words) - FILLER - set(BODIES)
    matches = [entry for entry in specifications if wanted <= entry.words and entry.first_year <= int(year)]
    for body in set(words) & set(BODIES):
        matches = [entry for entry in matches if BODIES[body] & entry.words]
    if not matches:
        return None
    sizes = torch.tensor([entry.size for entry in matches])
    return sizes.median(0).values if sizes[:, 0].max() <= (1 + AGREEMENT) * sizes[:, 0].min() else None


def read_catalogue(photos: Path, specifications: Path, given: Mapping[str, Tensor] = {}) -> list[CatalogueModel]:
    """The models whose size is in the specifications or `given` by name, in sorted order."""
    try:
        table = _read_specifications(specifications)
        listed: dict[str, list[Path]] = {}
        for row in _rows(photos / "models.csv"):
            listed.setdefault(row["model"], []).append(photos / row["photo"])
        sizes = {name: given.get(name, published_size(name, table)) for name in sorted(listed)}
    except KeyError as error:
        raise InputError(f"a table in {photos} or {specifications} has no column {error}") from error
    except (OSError, ValueError) as error:
        raise InputError(f"can't read the catalogue in {photos}: {brief_reason(error)}") from error
    return [
        CatalogueModel("-".join(_words(name)), size, tuple(listed[name]))
        for name, size in sizes.items()
        if size is not None
    ]
