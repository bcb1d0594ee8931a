"""What a benchmark is given and what it gives back."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from rich.table import Table
from torch import Tensor

from unposed3d.asset.viewing import to_image
from unposed3d.runtime.errors import InputError, NoVehicleError
from unposed3d.runtime.files import PathLike
from unposed3d.runtime.outputs import OutputKind, is_record

FORMAT_VERSION = 1
SCORES_FILE = "scores.json"
SHEET_ROWS = 32
REFUSALS = (InputError, NoVehicleError)

Scores = dict[str, float]
Figures = Mapping[str, tuple[str, str]]  # for each score's key, its label and format


def _unlisted_files(folder: Path) -> list[str]:
    return [SCORES_FILE, *(path.name for path in folder.glob("sheet-*.png"))] if is_record(folder / SCORES_FILE) else []


REPORT = OutputKind("a report", _unlisted_files)


@dataclass
class Sheet:
    """The first rows of pictures that are added."""

    limit: int = SHEET_ROWS
    rows: list[Image.Image] = field(default_factory=list)

    @property
    def has_room(self) -> bool:
        return len(self.rows) < self.limit

    def add(self, *tiles: Tensor) -> None:
        """A row of images [3, H, W] of one height."""
        if self.has_room:
            self.rows.append(to_image(torch.cat(tiles, -1)))

    def image(self) -> Image.Image:
        height = max(row.height for row in self.rows)
        image = Image.new("RGB", (max(row.width for row in self.rows), height * len(self.rows)), "white")
        for number, row in enumerate(self.rows):
            image.paste(row, (0, number * height))
        return image


@dataclass(frozen=True)
class Job:
    data: Path
    refine: bool = True
    model: PathLike | None = None
    every: int = 1
    pictures: bool = False
    photos: tuple[int, ...] | None = None  # these three are None unless the user gave them
    library: Path | None = None
    endings: tuple[str, ...] | None = None

    def sheet(self) -> Sheet:
        """An empty sheet, which has no room if nobody will see it."""
        return Sheet(SHEET_ROWS if self.pictures else 0)


@dataclass(frozen=True)
class Results:
    heading: str  # what the table's columns differ in
    figures: Figures  # the table's rows
    summary: Mapping[str, Scores]  # its columns
    trials: Sequence[Mapping[str, Any]]  # a JSON record of each thing scored
    sheets: Mapping[str, Sheet] = field(default_factory=dict)

    def table(self) -> Table:
        table, columns = Table(self.heading, *self.summary), self.summary.values()
        for key, (label, style) in self.figures.items():
            if any(key in column for column in columns):
                table.add_row(label, *(format(column[key], style) if key in column else "" for column in columns))
        return table

    def write(self, folder: Path, **settings: Any) -> None:
        record = {"format_version": FORMAT_VERSION, **settings, "summary": self.summary, "trials": self.trials}
        (folder / SCORES_FILE).write_text(json.dumps(record, indent=1) + "\n")
        for name, sheet in self.sheets.items():
            if sheet.rows:
                sheet.image().save(folder / f"sheet-{name}.png")


def means(records: Iterable[Mapping[str, float]]) -> Scores:
    """Each score's mean over the records that have it."""
    values: dict[str, list[float]] = {}
    for record in records:
        for key, value in record.items():
            values.setdefault(key, []).append(value)
    return {key: statistics.fmean(found) for key, found in values.items()}
