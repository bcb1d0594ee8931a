"""Single photos of named models, sized by looking the names up in Transport Canada's specifications.

The photos' folder holds `models.csv` (`photo`, and `model` like "Audi TTS Coupe 2012") and, for each photo
NAME.EXT, a NAME.mask.png.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from unposed3d.datasets.parsing import parse_number, read_table, relative_path, tables_in
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.reading import reading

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
SPECIFIED = ("make", "model", "myr", "ol", "ow", "oh")
SIDES = (50, 1200)  # centimetres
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
    """Without accents, so that Škoda is Skoda."""
    return re.findall(r"[A-Z0-9]+", unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().upper())


def _read_specifications(folder: Path) -> list[Specification]:
    """A row that lacks a year or a side is left out."""
    found = []
    for where, row in (row for table in tables_in(folder) for row in read_table(table, *SPECIFIED)):
        if all(row.get(column, "N/A").upper() != "N/A" for column in SPECIFIED):
            with reading(where):
                year, *centimetres = (parse_number(row[column]) for column in SPECIFIED[2:])
                if not all(SIDES[0] < side < SIDES[1] for side in centimetres):
                    raise ValueError("OL, OW and OH must be in centimetres")
            words, size = frozenset(_words(f"{row['make']} {row['model']}")), tuple(cm / 100 for cm in centimetres)
            found.append(Specification(words, 1950 + (int(year) + 50) % 100, size))
    if not found:
        raise InputError(f"{folder} has no .csv table with a whole row of sizes")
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
    table = _read_specifications(specifications)
    listed: dict[str, list[Path]] = {}
    index = next((path for path in tables_in(photos) if path.stem.lower() == "models"), photos / "models.csv")
    for where, row in read_table(index, "photo", "model"):
        with reading(where):
            listed.setdefault(row["model"], []).append(relative_path(photos, row["photo"]))
    with reading(index):
        sizes = {name: given.get(name, published_size(name, table)) for name in sorted(listed)}
    return [
        CatalogueModel("-".join(_words(name)), size, tuple(listed[name]))
        for name, size in sizes.items()
        if size is not None
    ]
