"""A library on disk, safe against a kill at any moment.

A car's folder appears whole, and holds a copy of its row of the index. So an index that lags behind the folders is
made good by reading them, and a car takes its status along wherever its folder goes. Where both have a say, the
index has the last word, since users edit it.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from unposed3d.asset import Vehicle
from unposed3d.asset.collection import (
    ENTRY_FILE,
    Entry,
    Status,
    assets_inside,
    entry_of,
    read_entry,
    read_index,
    write_entry,
    write_index,
)
from unposed3d.editing.paint import paint_color
from unposed3d.geometry.cameras import azimuth_error
from unposed3d.library.building import Built
from unposed3d.library.flipping import flipped
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import SCRATCH_PREFIX, PathLike, clear_scraps, replacing_directory, writing_to
from unposed3d.runtime.outputs import ASSET_FILES, OutputKind, locked

PHOTOS_FOLDER = "photos"
QUARTER_TURN = 90  # degrees


def _car_files(folder: Path) -> list[str]:
    photos = (f"{PHOTOS_FOLDER}/{photo.name}" for photo in folder.glob(f"{PHOTOS_FOLDER}/[0-9][0-9].jpg"))
    return [*ASSET_FILES, ENTRY_FILE, *photos] if (folder / ENTRY_FILE).exists() else []


LIBRARY_CAR = OutputKind("a library's car", _car_files, listed=False)


class Library:
    """A folder of assets. Several processes may review it while one adds to it."""

    def __init__(self, root: PathLike) -> None:
        self.root = Path(root)

    def entries(self) -> dict[str, Entry]:
        """The cars that have a folder, by its name, whether or not the index has caught up with them."""
        index = read_index(self.root)
        return {path.name: entry_of(path, index) for path in assets_inside(self.root)}

    def open(self, folder: str) -> Built:
        """A car, and the pictures of its photos."""
        path = self.root / folder
        photos = tuple(photo.read_bytes() for photo in sorted((path / PHOTOS_FOLDER).glob("*.jpg")))
        return Built(Vehicle.load(path), photos, entry_of(path, {}).flipped)

    def add(self, entry: Entry, built: Built, same_car: bool = False) -> None:
        """Write a car's folder, replacing any of that name. `update_index` lists it.

        If it replaces a build of the `same_car`, it keeps that one's status, and the direction that a reviewer chose.
        """
        path, vehicle, is_flipped = self.root / entry.folder, built.vehicle, built.flipped
        with self._writing():
            if path.exists():
                earlier = entry_of(path, read_index(self.root))
                entry = replace(entry, status=earlier.status if same_car else entry.status, extra=earlier.extra)
                if same_car and (earlier.flipped or earlier.status == Status.ACCEPTED) and _opposes(vehicle, path):
                    vehicle, is_flipped = flipped(vehicle), not is_flipped
            entry = replace(entry, length=vehicle.length, width=vehicle.width, height=vehicle.height)
            entry = replace(entry, color=_paint(vehicle), confidence=vehicle.confidence, flipped=is_flipped)
            with LIBRARY_CAR.writing(path, overwrite=True) as draft:
                vehicle.save(draft)
                (draft / PHOTOS_FOLDER).mkdir()
                for number, photo in enumerate(built.photos):
                    (draft / PHOTOS_FOLDER / f"{number:02}.jpg").write_bytes(photo)
                write_entry(draft, entry)

    def update_index(self, folders: Iterable[str], failures: Iterable[Entry] = ()) -> None:
        """Bring the rows of these `folders` up to date, and make `failures` the only rows without a folder."""
        with self._writing():
            before = read_index(self.root)
            index = {row.folder: row for row in before.values() if (self.root / row.folder).exists()}
            index |= {folder: self._amended(folder, before) for folder in folders}
            write_index(self.root, ({row.folder: row for row in failures} | index).values())

    def amend(self, changes: Mapping[str, Mapping[str, Any]]) -> dict[str, Entry]:
        """Change some fields of the entries of some folders."""
        with self._writing():
            index = read_index(self.root)
            amended = {folder: self._amended(folder, index, **fields) for folder, fields in changes.items()}
            write_index(self.root, (index | amended).values())
        return amended

    def set_status(self, folder: str, status: Status) -> Entry:
        return self.amend({folder: {"status": status}})[folder]

    def flip(self, folder: str) -> Entry:
        """Turn a car end for end. Doing it again undoes it."""
        path = self.root / folder
        with self._writing():
            index = read_index(self.root)
            vehicle, entry = Vehicle.load(path), entry_of(path, index)
            index[folder] = replace(entry, flipped=not entry.flipped)
            with replacing_directory(path) as draft:
                flipped(vehicle).save(draft)
                redone = [file.name for file in draft.iterdir()]
                shutil.copytree(
                    path, draft, True, ignore=lambda at, _: redone if Path(at) == path else (), dirs_exist_ok=True
                )
                write_entry(draft, index[folder])
            write_index(self.root, index.values())
        return index[folder]

    def tidy(self) -> None:
        """Remove what a killed process left, first putting back any car that it was about to replace."""
        if not any(self.root.glob(f"{SCRATCH_PREFIX}*")):
            return
        with self._writing(), writing_to(self.root):
            clear_scraps(self.root, sole_writer=True)
            for scrap in list(self.root.glob(f"{SCRATCH_PREFIX}*.previous")):  # version 0.2's
                entry = read_entry(scrap)
                if entry and not (self.root / entry.folder).exists():
                    scrap.rename(self.root / entry.folder)
                else:
                    shutil.rmtree(scrap)

    def filling(self) -> ExitStack:
        """Hold the sole right to add cars."""
        return locked(self.root / ".batch.lock", "batch")

    def _writing(self) -> ExitStack:
        return locked(self.root / ".write.lock")

    def _amended(self, folder: str, index: Mapping[str, Entry], **fields: Any) -> Entry:
        """The car's entry, with its folder's copy brought up to date."""
        path = self.root / folder
        entry = replace(entry_of(path, index), **fields)
        if (path / ENTRY_FILE).exists() and read_entry(path) != entry:
            write_entry(path, entry)
        return entry


def _opposes(vehicle: Vehicle, earlier: Path) -> bool:
    """Whether an earlier build put the cameras of the same photos on the other side of the car."""
    try:
        before = {each.photo: each.camera for each in Vehicle.load(earlier).cameras}
    except InputError:
        return False
    errors = [azimuth_error(each.camera, before[each.photo]) for each in vehicle.cameras if each.photo in before]
    return bool(errors) and bool(torch.stack(errors).median() > QUARTER_TURN)


def _paint(vehicle: Vehicle) -> str:
    return "#" + bytes((paint_color(vehicle).clamp(0, 1) * 255).round().int().tolist()).hex()
