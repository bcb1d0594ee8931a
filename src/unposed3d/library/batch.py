"""Turning every car of a source into an asset of a library."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

from unposed3d.asset.collection import INDEX_FILE, Entry, Status
from unposed3d.datasets import Car, read_cars, recognise_layout
from unposed3d.datasets.folders import subfolders
from unposed3d.library import workers
from unposed3d.library.building import Built, Settings, build
from unposed3d.library.digests import digest
from unposed3d.library.naming import assign_folders
from unposed3d.library.store import Library
from unposed3d.library.views import best_views
from unposed3d.photos import MAX_PHOTOS
from unposed3d.runtime.errors import InputError, ModelError, Unposed3dError, brief_reason, device_full, is_device_full
from unposed3d.runtime.files import PathLike
from unposed3d.runtime.outputs import check_resumable

INDEXING_SHARE = 0.02  # of the time at most, however long the index grows
CHANGED = "the library has it from other photos or settings, and keeps that; use --overwrite to rebuild it"


@dataclass
class Report:
    """How far a batch has come. Cars go by their names in the source."""

    total: int
    built: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # finished by an earlier run
    failed: dict[str, str] = field(default_factory=dict)  # with the reason
    skipped: list[str] = field(default_factory=list)  # subfolders with no photo or video, which count as no car

    @property
    def done(self) -> int:
        return len(self.built) + len(self.kept) + len(self.failed)


@dataclass(frozen=True)
class _Job:
    car: Car  # with only its best views
    settings: Settings
    folder: str
    inputs: str

    def run(self) -> Built:
        return build(self.car, self.settings)


def build_library(
    source: PathLike,
    out: PathLike,
    *,
    views: int = 8,
    refine: bool = True,
    keep_plates: bool = False,
    model: PathLike | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    on_progress: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Build the cars of `source` that the library `out` lacks. A car that fails is reported, and stops no other.

    Args:
        source: anything that `datasets.read_cars` reads.
        out: a library, or a new or empty folder.
        views: the most photos that one car is built from.
        refine: as for `reconstruct`, like `keep_plates` and `model`.
        overwrite: rebuild the cars whose photos or settings have changed, instead of reporting them.
        scheduler: the address of a Dask scheduler whose workers can read `source`.
        on_progress: called at the start and after each car.
    """
    if not 1 <= views <= MAX_PHOTOS:
        raise InputError(f"a car is built from 1 to {MAX_PHOTOS} views, not {views}")
    if Path(source, INDEX_FILE).is_file():  # its previews would be taken for photos
        raise InputError(f"{source} is a library; give the photos or the log to build from")
    library = Library(out)
    check_resumable(library.root, INDEX_FILE)
    cars = [_with_best_views(car, views) for car in read_cars(source)]
    if repeated := [name for name, count in Counter(car.name for car in cars).items() if count > 1]:
        raise InputError(f"{source} has several cars named {repeated[0]!r}")
    settings = Settings.of(refine, keep_plates, None if model is None else Path(model))

    with workers.cluster(scheduler) if scheduler else workers.this_process(len(cars)) as pool, library.filling():
        report = Report(len(cars), skipped=_skipped_folders(Path(source), cars, library))
        jobs = _plan(cars, settings, library, overwrite, report)
        on_progress(report)
        _gather(pool.run(_Job.run, jobs), library, report, on_progress)
    built = set(report.built)
    return replace(report, built=[car.name for car in cars if car.name in built])  # they end in any order


def _skipped_folders(source: Path, cars: list[Car], library: Library) -> list[str]:
    if recognise_layout(source) != "folders":
        return []
    names, root = {car.name for car in cars}, library.root.resolve()
    unused = (folder for folder in subfolders(source) if folder.name not in names)
    return [folder.name for folder in unused if not root.is_relative_to(folder.resolve())]


def _with_best_views(car: Car, views: int) -> Car:
    """With absolute paths too, since a worker has its own current directory."""
    frames = (
        replace(frame, photo=frame.photo.absolute(), mask=frame.mask and frame.mask.absolute())
        for frame in best_views(car.frames, views, car.size)
    )
    return replace(car, frames=tuple(frames))


def _plan(cars: list[Car], settings: Settings, library: Library, overwrite: bool, report: Report) -> list[_Job]:
    """Recover from any earlier run, and report the cars that need no job."""
    library.tidy()
    entries = library.entries()
    library.update_index(entries)
    finished = {entry.name: entry for entry in entries.values() if entry.inputs}
    folders = assign_folders(
        (car.name for car in cars),
        assigned={name: entry.folder for name, entry in finished.items()},
        occupied=(path.name for path in library.root.iterdir()),
    )
    jobs = []
    for car in cars:
        inputs, entry = digest(car, settings), finished.get(car.name)
        if entry and entry.inputs == inputs:
            report.kept.append(car.name)
        elif entry and not overwrite:
            report.failed[car.name] = CHANGED
        else:
            jobs.append(_Job(car, settings, folders[car.name], inputs))
    return jobs


def _gather(
    outcomes: Iterable[tuple[_Job, Future[Built]]],
    library: Library,
    report: Report,
    on_progress: Callable[[Report], None],
) -> None:
    unlisted, failures, next_listing = list[str](), list[Entry](), 0.0
    try:
        for job, outcome in outcomes:
            name = job.car.name
            if (error := outcome.exception()) is None:
                library.add(job.folder, name, job.inputs, outcome.result())
                unlisted.append(job.folder)
                report.built.append(name)
            else:
                report.failed[name] = _reason(error)
                failures.append(Entry(job.folder, name, Status.FAILED, error=report.failed[name]))
            if (start := time.monotonic()) >= next_listing:
                library.update_index(unlisted, failures)
                unlisted, next_listing = [], start + (time.monotonic() - start) / INDEXING_SHARE
            on_progress(report)
    finally:
        library.update_index(unlisted, failures)


def _reason(error: BaseException) -> str:
    if is_device_full(error):
        raise device_full() from error
    if isinstance(error, ModelError | ImportError):  # every other car would fail alike
        raise ModelError(brief_reason(error)) from error
    return str(error) if isinstance(error, Unposed3dError) else f"{type(error).__name__}: {brief_reason(error)}"
