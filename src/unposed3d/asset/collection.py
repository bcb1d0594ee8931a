"""Many assets in one folder, and the index that makes such a folder a library. docs/fleet.md describes the format."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from unposed3d.asset.vehicle import RECORD_FILE, Vehicle
from unposed3d.runtime.errors import InputError, brief_reason
from unposed3d.runtime.files import PathLike, atomic_file
from unposed3d.runtime.reading import read_json, read_record, reading
from unposed3d.splatfiles.checks import finite_splats

FORMAT_VERSION = 1
INDEX_FILE, ENTRY_FILE = "library.json", "entry.json"
MIN_CONFIDENCE = 0.4  # of an unreviewed car, for it to be used
MEASURES = ("length", "width", "height", "confidence")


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
    inputs: str | None = None  # a digest of the photos, labels and settings that it was built from
    photo_digests: tuple[str, ...] = ()  # by which it is known under another name
    product_digest: str | None = None  # of the code and the bundled weights that built it
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)  # the keys that its users added

    @property
    def usable(self) -> bool:
        return self.status not in (Status.REJECTED, Status.FAILED)

    @property
    def size(self) -> tuple[float | None, ...]:
        return self.length, self.width, self.height

    @staticmethod
    def from_json(row: dict[str, Any]) -> Entry:
        folder = row["folder"]
        if not isinstance(folder, str) or folder in ("", "..") or Path(folder).name != folder:
            raise ValueError(f"{folder!r} is not the name of a folder inside the library")
        if row["status"] not in tuple(Status):
            raise ValueError(f"the status of {folder} must be one of {', '.join(Status)}, not {row['status']!r}")
        kinds = dict.fromkeys(MEASURES, float) | dict.fromkeys(("color", "error", "inputs", "product_digest"), str)
        optional: dict[str, Any] = {key: kind(row[key]) for key, kind in kinds.items() if row.get(key) is not None}
        ours = {each.name for each in fields(Entry)} - {"extra"}
        return Entry(
            folder,
            str(row["name"]),
            Status(row["status"]),
            flipped=bool(row.get("flipped")),
            photo_digests=tuple(map(str, row.get("photo_digests") or ())),
            extra={key: value for key, value in row.items() if key not in ours},
            **optional,
        )

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "extra"} | dict(self.extra)


def read_index(library: PathLike) -> dict[str, Entry]:
    """A library's rows by folder name. A folder without an index has none."""
    path = Path(library) / INDEX_FILE
    if not path.exists():
        return {}
    record = read_record(path, FORMAT_VERSION)
    with reading(path):
        return {entry.folder: entry for entry in map(Entry.from_json, record["cars"])}


def write_index(library: PathLike, entries: Iterable[Entry]) -> None:
    """Replace the index's rows, with one line for each car in order of folder name."""
    path = Path(library) / INDEX_FILE
    head = read_record(path, FORMAT_VERSION) if path.exists() else {}  # with any keys that its users added
    head = {key: value for key, value in head.items() if key != "cars"} | {"format_version": FORMAT_VERSION}
    rows = ",\n".join(json.dumps(entry.to_json()) for entry in sorted(entries, key=lambda entry: entry.folder))
    with atomic_file(path) as draft:
        draft.write_text(f'{json.dumps(head).removesuffix("}")}, "cars": [\n{rows}\n]}}\n')


def read_entry(asset: Path) -> Entry | None:
    """The copy of its row that a car's folder holds, unless that is missing or damaged."""
    try:
        with reading(asset):
            record = {"status": Status.UNREVIEWED, **read_json(asset / ENTRY_FILE)}
            del record["format_version"]
            return Entry.from_json(record)
    except InputError:
        return None


def write_entry(asset: Path, entry: Entry) -> None:
    with atomic_file(asset / ENTRY_FILE) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **entry.to_json()}, indent=1) + "\n")


def entry_of(asset: Path, index: Mapping[str, Entry]) -> Entry:
    """A car's entry. The user's decisions come from its row in the `index`, also if its folder has been renamed."""
    own, row = read_entry(asset), index.get(asset.name)
    if own is None and row and (asset / ENTRY_FILE).exists():
        return row
    own = own or _bare_entry(asset)
    if own.inputs:
        rows = [each for each in (row, index.get(own.folder)) if each and each.inputs == own.inputs]
    elif row and not row.error and (not row.inputs or row.size == own.size):
        rows = [row]
    else:  # no batch made it, so only its size tells which it is
        twins = (each for each in index.values() if own.length and each.size == own.size)
        rows = [each for each in twins if not (asset.parent / each.folder).exists()]
    decided = rows[0] if rows else own
    return replace(own, folder=asset.name, status=decided.status, extra=decided.extra)


def _bare_entry(asset: Path) -> Entry:
    row = {"folder": asset.name, "name": asset.name, "status": Status.UNREVIEWED}
    try:
        with reading(asset):
            record = read_json(asset / RECORD_FILE)
            return Entry.from_json(row | {key: record.get(key) for key in MEASURES})
    except InputError:  # opening it names the cause
        return Entry.from_json(row)


def assets_inside(folder: PathLike) -> list[Path]:
    """The subfolders that are assets, whole or damaged, in order of name, whatever an index says of them."""
    try:
        visible = (path for path in Path(folder).iterdir() if not path.name.startswith("."))
        return sorted(path for path in visible if any((path / name).is_file() for name in (RECORD_FILE, ENTRY_FILE)))
    except OSError as error:
        raise InputError(f"can't read assets from {folder}: {brief_reason(error)}") from error


@dataclass(frozen=True)
class Selection:
    """The assets at a path, sorted by whether to use them."""

    used: list[Path]
    doubtful: list[Path] = field(default_factory=list)  # unreviewed, and of too little confidence
    rejected: list[Path] = field(default_factory=list)
    warnings: tuple[str, ...] = ()

    @staticmethod
    def at(path: PathLike, min_confidence: float = MIN_CONFIDENCE) -> Selection:
        """`path` itself if it is an asset, or else those inside it. Raises InputError if none is to be used."""
        if not 0 <= min_confidence <= 1:
            raise InputError(f"the least confidence must be from 0 to 1, not {min_confidence}")
        if (Path(path) / RECORD_FILE).is_file():
            return Selection([Path(path)])
        assets, index, chosen = assets_inside(path), read_index(path), Selection([])
        for asset in assets:
            entry = entry_of(asset, index)
            is_low = entry.confidence is not None and entry.confidence < min_confidence
            is_doubtful = is_low and entry.status == Status.UNREVIEWED
            (chosen.doubtful if is_doubtful else chosen.used if entry.usable else chosen.rejected).append(asset)
        doubts = (
            f"left out {len(chosen.doubtful):,} of the {len(assets):,} cars in {path}, as unreviewed and of a "
            f"confidence under {min_confidence:g}; accept the good ones in the studio, or lower --min-confidence"
        )
        if chosen.used:
            return replace(chosen, warnings=(doubts,) if chosen.doubtful else ())
        if chosen.doubtful:
            raise InputError(f"no car is left: {doubts}")
        if assets or index:
            raise InputError(f"every car in the library {path} was rejected, has failed or is missing")
        raise InputError(f"{path} is not an asset and holds none: found no {RECORD_FILE}")


def asset_folders(path: PathLike, min_confidence: float = 0.0) -> list[Path]:
    """The assets at `path`: itself if it is one, or else those inside it, without a library's rejected or failed cars.

    Raises:
        InputError: if that leaves none.
    """
    return Selection.at(path, min_confidence).used


def sound_vehicle(source: Vehicle | Path) -> Vehicle:
    """The vehicle, or an InputError that says how it is damaged."""
    vehicle = source if isinstance(source, Vehicle) else Vehicle.load(source)
    if not (len(vehicle.splats) and finite_splats(vehicle.splats).all()):
        raise InputError("it has no splats, or some whose values are not finite")
    return vehicle
