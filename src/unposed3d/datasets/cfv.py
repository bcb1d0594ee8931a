"""Car Full View: photos with the camera's azimuth.

The paper's release lists them in `train.csv` and `test.csv`, and Hugging Face's in each split's `metadata.jsonl`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from unposed3d.datasets.cars import Car
from unposed3d.datasets.parsing import (
    grouped,
    has_columns,
    parse_id,
    parse_number,
    read_lines,
    read_table,
    relative_path,
    tables_in,
)
from unposed3d.photos.observation import Observation
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.reading import parse_json, reading

METADATA = "metadata.jsonl"
COLUMNS, BOX_COLUMNS = ("image_path", "angle"), ("x1", "y1", "x2", "y2")
THOUSANDS = re.compile(r"[1-9][.,]\d{3}")  # as a decimal, too near the photo's corner to be where a box ends


@dataclass(frozen=True)
class Row:
    car: str
    frame: Observation
    angle: float  # degrees from the front. Which way it turns isn't settled, so it makes no pose.


def _read_metadata(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """As the rows of a CSV table."""
    for where, line in read_lines(path):
        with reading(where):
            cells = {key: str(value) for key, value in parse_json(line).items() if value is not None}
            yield where, cells | {"image_path": cells["file_name"]}


def _is_table(path: Path) -> bool:
    if path.name != METADATA:
        return has_columns(path, *COLUMNS)
    with suppress(InputError, StopIteration):
        return next(_read_metadata(path))[1].keys() >= {"identity", "angle"}
    return False


def find_table(source: Path, splits: Sequence[str] = ("train", "test")) -> Path | None:
    """The source if it is a table, else the first of the splits that it holds."""
    if source.suffix.lower() == ".csv" or source.name == METADATA:
        return source if _is_table(source) else None
    named = {table.stem.lower(): table for table in tables_in(source)}
    tables = [table for split in splits for table in (named.get(split), source / split / METADATA) if table]
    return next(filter(_is_table, [*tables, source / METADATA]), None)


def recognises(source: Path) -> bool:
    return find_table(source) is not None


def _parse(folder: Path, where: str, cells: dict[str, str]) -> Row:
    with reading(where):
        listed = relative_path(folder, cells["image_path"])
        if not listed.suffix:
            raise ValueError(f"{listed.name} is not a photo's name")
        for column in BOX_COLUMNS[2:]:
            if THOUSANDS.fullmatch(cells.get(column, "")):
                raise ValueError(f"{column} is {cells[column]}; save the table without thousands separators")
        photo = listed if listed.exists() else folder / "images" / listed.parent.name / listed.name
        x0, y0, x1, y1 = (parse_number(cells.get(column, "0")) for column in BOX_COLUMNS)
        box = (x0, y0, x1, y1) if 0 <= x0 < x1 and 0 <= y0 < y1 else None
        identity = parse_id(cells.get("identity", listed.parent.name))
        return Row(identity, Observation(photo, box), parse_number(cells["angle"]))


def read_rows(table: Path) -> Iterator[Row]:
    rows = _read_metadata(table) if table.name == METADATA else read_table(table, *COLUMNS)
    return (_parse(table.parent, where, cells) for where, cells in rows)


def read(source: Path) -> Iterator[Car]:
    """A folder gives its training split, so that nothing learns from the test cars by accident."""
    if table := find_table(source):
        for car, views in grouped((row.car, (str(row.frame.photo), row.frame.box)) for row in read_rows(table)):
            yield Car(car, tuple(Observation(Path(photo), box and tuple(box)) for photo, box in views))
