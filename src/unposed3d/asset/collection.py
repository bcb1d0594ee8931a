"""Many assets in one folder, and the index that makes such a folder a library. docs/fleet.md describes the format."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from unposed3d.asset.vehicle import RECORD_FILE
from unposed3d.runtime.errors import InputError, brief_reason
from unposed3d.runtime.files import PathLike, atomic_file
from unposed3d.runtime.reading import read_record, reading

FORMAT_VERSION = 1
INDEX_FILE = "library.json"


class Status(StrEnum):
    UNREVIEWED = "unreviewed"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    FAILED = "failed"


@dataclass(frozen=True)
class Entry:
    """A car's row in the index. A failed car has an error instead of measurements, and no folder on disk."""

    folder: str  # inside the library
    name: str  # as its source calls it: any text
    status: Status = Status.UNREVIEWED
    length: float | None = None
    width: float | None = None
    height: float | None = None
    color: str | None = None  # the paint, as #rrggbb
    confidence: float | None = None
    flipped: bool = False
    error: str | None = None
    inputs: str | None = None  # a digest of the photos and settings that it was built from

    @property
    def usable(self) -> bool:
        return self.status not in (Status.REJECTED, Status.FAILED)

    @staticmethod
    def from_json(row: dict[str, Any]) -> Entry:
        folder = row["folder"]
        if not isinstance(folder, str) or folder in ("", "..") or Path(folder).name != folder:
            raise ValueError(f"{folder!r} is not the name of a folder inside the library")
        if row["status"] not in tuple(Status):
            raise ValueError(f"the status of {folder} must be one of {', '.join(Status)}, not {row['status']!r}")
        length, width, height, confidence = (
            None if row.get(key) is None else float(row[key]) for key in ("length", "width", "height", "confidence")
        )
        color, error, inputs = (None if row.get(key) is None else str(row[key]) for key in ("color", "error", "inputs"))
        name, status, flipped = str(row["name"]), Status(row["status"]), bool(row.get("flipped"))
        return Entry(folder, name, status, length, width, height, color, confidence, flipped, error, inputs)


def read_index(library: PathLike) -> dict[str, Entry]:
    """A library's entries by folder name. A folder without an index has none."""
    path = Path(library) / INDEX_FILE
    if not path.exists():
        return {}
    record = read_record(path, FORMAT_VERSION)
    with reading(path):
        return {entry.folder: entry for entry in map(Entry.from_json, record["cars"])}


def write_index(library: PathLike, entries: Iterable[Entry]) -> None:
    """Replace the index, with one line for each car in order of folder name."""
    rows = ",\n".join(json.dumps(vars(entry)) for entry in sorted(entries, key=lambda entry: entry.folder))
    with atomic_file(Path(library) / INDEX_FILE) as draft:
        draft.write_text(f'{{"format_version": {FORMAT_VERSION}, "cars": [\n{rows}\n]}}\n')


def assets_inside(folder: PathLike) -> list[Path]:
    """The subfolders that are assets, in order of name, whatever an index says of them."""
    try:
        visible = (path for path in Path(folder).iterdir() if not path.name.startswith("."))
        return sorted(path for path in visible if (path / RECORD_FILE).is_file())
    except OSError as error:
        raise InputError(f"can't read assets from {folder}: {brief_reason(error)}") from error


def asset_folders(path: PathLike) -> list[Path]:
    """The assets at `path`: itself if it is one, or else those inside it, without a library's rejected or failed cars.

    Raises:
        InputError: if that leaves none.
    """
    if (Path(path) / RECORD_FILE).is_file():
        return [Path(path)]
    assets, index = assets_inside(path), read_index(path)
    usable = [asset for asset in assets if asset.name not in index or index[asset.name].usable]
    if not usable and index:
        raise InputError(f"every car in the library {path} was rejected, has failed or is missing")
    if not usable:
        raise InputError(f"{path} is not an asset and holds none: found no {RECORD_FILE}")
    return usable
