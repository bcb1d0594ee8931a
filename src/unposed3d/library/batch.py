"""Turning every car of a source into an asset of a library."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

from unposed3d.asset.collection import INDEX_FILE, Entry, Status, read_index
from unposed3d.datasets import Car, read_cars, recognise_layout
from unposed3d.datasets.folders import subfolders
from unposed3d.library import workers
from unposed3d.library.building import Built, Settings, build
from unposed3d.library.matching import Candidate, match
from unposed3d.library.naming import assign_folders
from unposed3d.library.store import LIBRARY_CAR, Library
from unposed3d.library.upgrading import upgrades
from unposed3d.photos import MAX_PHOTOS
from unposed3d.runtime.digests import product_digest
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
    outdated: list[str] = field(default_factory=list)  # those of the kept that another version built

    @property
    def done(self) -> int:
        return len(self.built) + len(self.kept) + len(self.failed)


@dataclass(frozen=True)
class _Job:
    car: Car  # with only its best views
    settings: Settings
    entry: Entry  # without measurements
    same_car: bool  # as the one that it replaces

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
        overwrite: rebuild the cars whose photos or settings have changed, or that another version built.
        scheduler: the address of a Dask scheduler whose workers can read `source`.
        on_progress: called at the start and after each car.
    """
    if not 1 <= views <= MAX_PHOTOS:
        raise InputError(f"a car is built from 1 to {MAX_PHOTOS} views, not {views}")
    if Path(source, INDEX_FILE).is_file():  # its previews would be taken for photos
        raise InputError(f"{source} is a library; give the photos or the log to build from")
    library = Library(out)
    check_resumable(library.root, INDEX_FILE)
    cars = list(read_cars(source))
    if repeated := [name for name, count in Counter(car.name for car in cars).items() if count > 1]:
        raise InputError(f"{source} has several cars named {repeated[0]!r}")
    settings = Settings.of(refine, keep_plates, None if model is None else Path(model))

    with workers.cluster(scheduler) if scheduler else workers.this_process(len(cars)) as pool, library.filling():
        report = Report(len(cars), skipped=_skipped_folders(Path(source), cars, library))
        jobs = _plan(cars, views, settings, library, overwrite, report)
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


def _plan(
    cars: list[Car], views: int, settings: Settings, library: Library, overwrite: bool, report: Report
) -> list[_Job]:
    """Recover from any earlier run, and report the cars that need no job."""
    library.tidy()
    entries, names = library.entries(), {car.name for car in cars}
    failed = {row.name: row for row in _failures(library) if row.name in names}
    library.update_index(entries, failed.values())
    entries |= library.amend(upgrades(library.root, entries.values(), cars, views, settings))
    candidates = [Candidate.of(car, views) for car in cars]
    matches = match(candidates, entries.values(), settings)
    library.amend({entry.folder: {"name": name} for name, entry in matches.items() if entry.name != name})
    folders = assign_folders(
        (car.name for car in cars),
        assigned={name: entry.folder for name, entry in (failed | matches).items()},
        occupied=(path.name for path in library.root.iterdir()),
    )
    rejected = {entry.inputs for entry in entries.values() if entry.status == Status.REJECTED}

    jobs = []
    for candidate in candidates:
        name, inputs = candidate.car.name, candidate.inputs(settings)
        earlier = matches.get(name)
        if earlier is None or _is_rebuilt(candidate, inputs, earlier, library, overwrite, report):
            entry = Entry(
                folders[name],
                name,
                Status.REJECTED if inputs in rejected else Status.UNREVIEWED,  # as a copy of a rejected car
                inputs=inputs,
                photo_digests=candidate.photo_digests,
                product_digest=product_digest(),
                extra=failed[name].extra if name in failed else {},
            )
            jobs.append(_Job(candidate.chosen, settings, entry, earlier is not None and candidate.shows(earlier)))
    return jobs


def _is_rebuilt(
    candidate: Candidate, inputs: str, earlier: Entry, library: Library, overwrite: bool, report: Report
) -> bool:
    """Whether to replace the library's car. If not, the report says why."""
    name, is_older = candidate.car.name, earlier.product_digest != product_digest()
    if earlier.inputs == inputs and not is_older:
        report.kept.append(name)
    elif overwrite:
        try:
            LIBRARY_CAR.check(library.root / earlier.folder, overwrite)
            return True
        except InputError as error:
            report.failed[name] = str(error)
    elif earlier.inputs == inputs or (is_older and candidate.depends_on_version and candidate.shows(earlier)):
        report.kept.append(name)
        report.outdated.append(name)
    else:
        report.failed[name] = CHANGED
    return False


def _failures(library: Library) -> list[Entry]:
    rows = read_index(library.root).values()
    return [row for row in rows if row.error and not (library.root / row.folder).exists()]


def _gather(
    outcomes: Iterable[tuple[_Job, Future[Built]]],
    library: Library,
    report: Report,
    on_progress: Callable[[Report], None],
) -> None:
    unlisted, failures, next_listing = list[str](), _failures(library), 0.0
    try:
        for job, outcome in outcomes:
            name = job.car.name
            if (error := outcome.exception()) is None:
                library.add(job.entry, outcome.result(), job.same_car)
                unlisted.append(job.entry.folder)
                report.built.append(name)
            else:
                reason = report.failed[name] = _reason(error)
                failures.append(Entry(job.entry.folder, name, Status.FAILED, error=reason, extra=job.entry.extra))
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
