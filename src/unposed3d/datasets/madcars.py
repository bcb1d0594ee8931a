"""MAD-Cars: a table of addresses, and the photos fetched from them as `<car_id>/<view_id>.jpg`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from unposed3d.datasets import folders
from unposed3d.datasets.cars import Car
from unposed3d.datasets.parsing import grouped, has_columns, parse_id, read_table, relative_path, tables_in
from unposed3d.runtime.reading import reading

COLUMNS = ("car_id", "view_id")
TABLE_FOLDERS = (".", "meta", "data", "default/train")


def _is_table(path: Path) -> bool:
    return path.suffix.lower() == ".csv" and has_columns(path, *COLUMNS)


def _photo_folder(root: Path) -> Path:
    return root / "images" if (root / "images").is_dir() else root


def recognises(source: Path) -> bool:
    if source.is_file():
        return _is_table(source)
    places = [source / place for place in TABLE_FOLDERS]
    if any(_is_table(table) for place in places for table in tables_in(place)):
        return True
    has_parquet = any(any(place.glob("*.parquet")) for place in places)
    return has_parquet and any(folder.name.isdecimal() for folder in folders.subfolders(_photo_folder(source)))


def _listed(table: Path) -> Iterator[tuple[str, str]]:
    for where, row in read_table(table, *COLUMNS):
        with reading(where):
            car, view = (parse_id(row[column]) for column in COLUMNS)
            relative_path(table, car + view)
        yield car, view


def read(source: Path) -> Iterator[Car]:
    """A folder gives the photos that were fetched, and a CSV table exactly those that it lists."""
    if source.is_dir():
        yield from map(folders.read_car, folders.subfolders(_photo_folder(source)))
        return
    folder = source.absolute().parent
    photos = _photo_folder(folder.parent if folder.name == "meta" else folder)
    for car, views in grouped(_listed(source)):
        with reading(source):
            frames = tuple(folders.frame_of(photos / car / f"{view}.jpg") for view in views)
        yield Car(car, frames)
