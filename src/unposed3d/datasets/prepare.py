"""The `prepare` job: any data set to a prepared one."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rich.progress import track

from unposed3d.datasets import Car, Observation
from unposed3d.datasets.prepared import (
    INDEX_FILE,
    MaskedPhoto,
    ShardWriter,
    is_prepared,
    read_header,
    read_index,
    shard_path,
    write_index,
)
from unposed3d.evaluation.orienting import oriented
from unposed3d.photos import CarFinder, load_photo
from unposed3d.photos.video import is_video
from unposed3d.photos.walkaround import VIEW_COUNT, sightings_in_video
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.choosing import evenly_spread
from unposed3d.runtime.digests import digest
from unposed3d.runtime.errors import InputError, NoVehicleError, printable
from unposed3d.runtime.files import atomic_file
from unposed3d.runtime.outputs import check_resumable

SHARD_PHOTOS = 256  # a shard closes once it has this many, which bounds what a kill loses
LEAST_VISIBLE = 0.6  # of a car, where labels tell
SKIPPED_FILE = "skipped.tsv"


@dataclass(frozen=True)
class Tally:
    cars: int
    photos: int
    skipped: int


def _thinned(car: Car, max_photos: int) -> Car:
    frames = [frame for frame in car.frames if frame.visible >= LEAST_VISIBLE]
    return replace(car, frames=tuple(evenly_spread(frames, max_photos)))


def _in_shards(cars: Iterable[Car]) -> Iterator[list[Car]]:
    shard: list[Car] = []
    photos = 0
    for car in cars:
        shard.append(car)
        photos += sum(VIEW_COUNT if is_video(frame.photo) else 1 for frame in car.frames)
        if photos >= SHARD_PHOTOS:
            yield shard
            shard, photos = [], 0
    if shard:
        yield shard


def _masked(frame: Observation, finder: CarFinder) -> Iterator[MaskedPhoto]:
    if is_video(frame.photo):
        sightings = sightings_in_video(frame.photo, finder)
    else:
        finder = replace(finder, keep_people=frame.mask is not None)  # so that masked sets need no detector
        sightings = [finder.find(load_photo(frame.photo), frame.box, frame.mask, frame.obstacles)]
    if all(sighting.flaw for sighting in sightings):
        raise NoVehicleError(sightings[0].flaw)
    for sighting in (sighting for sighting in sightings if not sighting.flaw):
        pose = None if frame.intrinsics is None else frame.pose
        shot = Shot.of(sighting, frame.intrinsics, frame.distortion, pose).at_label()
        yield MaskedPhoto(shot.view.shrunk(), shot.focal_known, posed=pose is not None)


def _without_folders(error: Exception, car: Car) -> str:
    """A set may be handed on, so it must not tell where its source lay."""
    files = [file for frame in car.frames for file in (frame.photo, frame.mask) if file]
    files += [car.scan.cloud] if car.scan else []
    paths = {path for file in files for path in (file, file.absolute(), *file.absolute().parents[:-1])}
    reason = str(error)
    for path in sorted(paths, key=lambda path: -len(str(path))):
        reason = reason.replace(printable(str(path)), printable(path.name))
    return reason


def _write_shard(cars: list[Car], path: Path, source: str, finder: CarFinder) -> None:
    writer = ShardWriter(source)
    for car in track(cars, f"Masking {path.stem}"):
        photos: list[MaskedPhoto] = []
        try:
            car = oriented(car)
        except (InputError, NoVehicleError) as error:
            writer.skip(car.name, car.frames[0].photo.parent.name, _without_folders(error, car))
            continue
        for frame in car.frames:
            try:
                photos += _masked(frame, finder)
            except (InputError, NoVehicleError) as error:
                writer.skip(car.name, frame.photo.name, _without_folders(error, car))
        if photos:
            writer.add(car.name, car.size, photos)
    writer.write(path)


def _as_text(cell: str) -> str:
    """Spreadsheets run a cell that starts like a formula."""
    return printable(f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell)


def prepare(cars: Iterable[Car], out: Path, max_photos: int = 16, part: tuple[int, int] = (0, 1)) -> Tally | None:
    """Mask `cars` into `out`, keeping the shards there that are up to date.

    With `part` (k, n), only every nth shard is made; the result is None while other parts are unfinished.
    """
    check_resumable(out, INDEX_FILE)
    if is_prepared(out):
        read_index(out)
    shards = _in_shards(thinned for car in cars if (thinned := _thinned(car, max_photos)).frames)
    first = list(itertools.islice(shards, 1))  # a source that can't be read fails before anything is written
    if not first:
        raise InputError("the source has no photos of cars")
    if not is_prepared(out):
        write_index(out, None)

    finder, digests = CarFinder(), []
    for number, shard in enumerate(itertools.chain(first, shards)):
        digests.append(digest(shard))
        if number % part[1] == part[0] and not _is_current(out, number, digests[-1]):
            write_index(out, None)
            _write_shard(shard, shard_path(out, number), digests[-1], finder)
    if all(_is_current(out, number, source) for number, source in enumerate(digests)):
        return _finish(out, len(digests))
    return None


def _is_current(out: Path, number: int, source: str) -> bool:
    try:
        return read_header(shard_path(out, number))["source"] == source
    except InputError:  # missing, or cut off by a power failure
        return False


def _finish(out: Path, count: int) -> Tally:
    index, skipped = [], 0
    with (
        atomic_file(out / SKIPPED_FILE) as draft,
        draft.open("w", encoding="utf-8", newline="") as file,
    ):
        table = csv.writer(file, "excel-tab")
        table.writerow(["car", "file", "reason"])
        for number in range(count):
            header = read_header(shard_path(out, number))
            photos = sum(len(car["photos"]) for car in header["cars"])
            index.append({"source": header["source"], "cars": len(header["cars"]), "photos": photos})
            table.writerows(map(_as_text, row) for row in header["skipped"])
            skipped += len(header["skipped"])
    tally = Tally(sum(shard["cars"] for shard in index), sum(shard["photos"] for shard in index), skipped)
    if not tally.cars:
        raise InputError(f"no photo could be used; {out / SKIPPED_FILE} says why")
    write_index(out, index)
    for number in itertools.takewhile(lambda number: shard_path(out, number).exists(), itertools.count(count)):
        shard_path(out, number).unlink(missing_ok=True)  # of cars that have left the source
    return tally
