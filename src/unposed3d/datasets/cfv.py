"""Car Full View: `train.csv` and `test.csv` list photos, in `images/<identity>/`, with the camera's azimuth."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from unposed3d.datasets.cars import Car, Frame
from unposed3d.datasets.parsing import grouped, has_columns, read_table, relative_path
from unposed3d.runtime.reading import reading

BOX_COLUMNS = ("x1", "y1", "x2", "y2")
THOUSANDS = re.compile(r"[1-9][.,]\d{3}")  # as a decimal, too near the photo's corner to be where a box ends


@dataclass(frozen=True)
class Row:
    car: str
    frame: Frame
    angle: float  # degrees from the front. Which way it turns isn't settled, so it makes no pose.


def find_table(source: Path, splits: Sequence[str] = ("train", "test")) -> Path | None:
    """The source if it is a table, else the first of the splits that it holds."""
    tables = [source] if source.suffix.lower() == ".csv" else [source / f"{split}.csv" for split in splits]
    return next((table for table in tables if has_columns(table, "image_path", "angle")), None)


def recognises(source: Path) -> bool:
    return find_table(source) is not None


def _number(cell: str) -> float:
    if not math.isfinite(value := float(cell.replace(",", "."))):  # a decimal comma
        raise ValueError(f"{cell} is not a finite number")
    return value


def _parse(folder: Path, where: str, cells: dict[str, str]) -> Row:
    with reading(where):
        listed = relative_path(folder, cells["image_path"])
        if not listed.suffix:
            raise ValueError(f"{listed.name} is not a photo's name")
        for column in BOX_COLUMNS[2:]:
            if THOUSANDS.fullmatch(cells.get(column, "")):
                raise ValueError(f"{column} is {cells[column]}; save the table without thousands separators")
        photo = listed if listed.exists() else folder / "images" / listed.parent.name / listed.name
        x0, y0, x1, y1 = (_number(cells.get(column, "0")) for column in BOX_COLUMNS)
        box = (x0, y0, x1, y1) if 0 <= x0 < x1 and 0 <= y0 < y1 else None
        return Row(listed.parent.name, Frame(photo, box), _number(cells["angle"]))


def read_rows(table: Path) -> Iterator[Row]:
    return (_parse(table.parent, where, cells) for where, cells in read_table(table))


def read(source: Path) -> Iterator[Car]:
    """A folder gives its training split, so that nothing learns from the test cars by accident."""
    if table := find_table(source):
        for car, views in grouped((row.car, (str(row.frame.photo), row.frame.box)) for row in read_rows(table)):
            yield Car(car, tuple(Frame(Path(photo), box and tuple(box)) for photo, box in views))
