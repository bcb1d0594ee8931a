"""A library on disk, safe against a kill at any moment.

A car's folder appears whole, and holds its own entry. The index repeats those entries and adds each car's status, so
an index that lags behind the folders is made good by reading them.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from unposed3d.asset import Vehicle
from unposed3d.asset.collection import FORMAT_VERSION, Entry, Status, assets_inside, read_index, write_index
from unposed3d.asset.vehicle import RECORD_FILE
from unposed3d.editing.paint import paint_color
from unposed3d.library.building import Built
from unposed3d.library.flipping import flipped
from unposed3d.runtime.errors import InputError, brief_reason
from unposed3d.runtime.files import PathLike, atomic_directory, atomic_file

ENTRY_FILE, PHOTOS_FOLDER = "entry.json", "photos"
SCRAPS = ".unposed3d-*"  # what runtime.files leaves when it is killed


class Library:
    """A folder of assets. Several processes may review it while one adds to it."""

    def __init__(self, root: PathLike) -> None:
        self.root = Path(root)

    def entries(self) -> dict[str, Entry]:
        """The cars that have a folder, by its name, whether or not the index has caught up with them."""
        index = read_index(self.root)
        return {path.name: _current(path, index.get(path.name)) for path in assets_inside(self.root)}

    def open(self, folder: str) -> Built:
        """A car, and the pictures of its photos."""
        path = self.root / folder
        photos = tuple(photo.read_bytes() for photo in sorted((path / PHOTOS_FOLDER).glob("*.jpg")))
        return Built(Vehicle.load(path), photos, _current(path, None).flipped)

    def add(self, folder: str, name: str, inputs: str, built: Built) -> None:
        """Write a car's folder, replacing any of that name. `update_index` lists it."""
        vehicle = built.vehicle
        measures = (vehicle.length, vehicle.width, vehicle.height, _paint(vehicle), vehicle.confidence)
        entry = Entry(folder, name, Status.UNREVIEWED, *measures, flipped=built.flipped, inputs=inputs)
        with self._writing(), atomic_directory(self.root / folder, overwrite=True) as draft:
            vehicle.save(draft)
            (draft / PHOTOS_FOLDER).mkdir()
            for number, photo in enumerate(built.photos):
                (draft / PHOTOS_FOLDER / f"{number:02}.jpg").write_bytes(photo)
            _write_entry(draft, entry)

    def update_index(self, folders: Iterable[str], failures: Iterable[Entry] = ()) -> None:
        """Bring the rows of these `folders` up to date, and make `failures` the only failed ones."""
        with self._writing():
            rows = read_index(self.root).values()
            index = {
                row.folder: row for row in rows if row.status != Status.FAILED and (self.root / row.folder).exists()
            }
            index |= {folder: _current(self.root / folder, index.get(folder)) for folder in folders}
            write_index(self.root, ({row.folder: row for row in failures} | index).values())

    def set_status(self, folder: str, status: Status) -> Entry:
        with self._writing():
            index = read_index(self.root)
            index[folder] = replace(_current(self.root / folder, index.get(folder)), status=status)
            write_index(self.root, index.values())
        return index[folder]

    def flip(self, folder: str) -> Entry:
        """Turn a car end for end. Doing it again undoes it."""
        path = self.root / folder
        with self._writing():
            index = read_index(self.root)
            vehicle, entry = Vehicle.load(path), _current(path, index.get(folder))
            _write_entry(path, entry)  # so that `tidy` can tell where it belongs
            index[folder] = replace(entry, flipped=not entry.flipped)
            with atomic_directory(path, overwrite=True) as draft:
                flipped(vehicle).save(draft)
                redone = [file.name for file in draft.iterdir()]
                shutil.copytree(
                    path, draft, ignore=lambda at, _: redone if Path(at) == path else (), dirs_exist_ok=True
                )
                _write_entry(draft, index[folder])
            write_index(self.root, index.values())
        return index[folder]

    def tidy(self) -> None:
        """Remove what a killed process left, first putting back any car that it was about to replace."""
        if not any(self.root.glob(SCRAPS)):
            return
        with self._writing():
            for scrap in list(self.root.glob(SCRAPS)):
                entry = _read_entry(scrap)
                if entry and not (self.root / entry.folder).exists():
                    scrap.rename(self.root / entry.folder)
                else:
                    shutil.rmtree(scrap)

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Hold the sole right to add cars. The system takes it back if the process dies."""
        with self._locked(".batch.lock", timeout=0):
            yield

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._locked(".write.lock", timeout=-1):
            yield

    def _locked(self, name: str, timeout: float) -> ExitStack:
        held = ExitStack()
        try:
            held.enter_context(FileLock(self.root / name, timeout))
        except Timeout as error:
            raise InputError(f"another batch is writing to {self.root}; wait for it to end") from error
        except OSError as error:
            raise InputError(f"can't write {self.root}: {brief_reason(error)}") from error
        return held


def _current(path: Path, row: Entry | None) -> Entry:
    """The folder's own entry, with the status from its `row` in the index if that is about the same build."""
    entry = replace(_read_entry(path) or _bare_entry(path), folder=path.name)
    same_build = row is not None and row.status != Status.FAILED and row.inputs == entry.inputs
    return replace(entry, status=row.status) if row and same_build else entry


def _read_entry(path: Path) -> Entry | None:
    try:
        return Entry.from_json({**json.loads((path / ENTRY_FILE).read_bytes()), "status": Status.UNREVIEWED})
    except FileNotFoundError:
        return None
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"can't read {path / ENTRY_FILE} ({brief_reason(error)}); remove {path} or mend it") from error


def _write_entry(path: Path, entry: Entry) -> None:
    record = {key: value for key, value in vars(entry).items() if key not in ("status", "error")}
    with atomic_file(path / ENTRY_FILE) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1) + "\n")


def _bare_entry(path: Path) -> Entry:
    """For an asset that was not made by a batch."""
    row = {"folder": path.name, "name": path.name, "status": Status.UNREVIEWED}
    try:
        return Entry.from_json({**json.loads((path / RECORD_FILE).read_bytes()), **row})
    except (OSError, ValueError, TypeError):  # opening it names the cause
        return Entry.from_json(row)


def _paint(vehicle: Vehicle) -> str:
    return "#" + bytes((paint_color(vehicle).clamp(0, 1) * 255).round().int().tolist()).hex()
