"""Filling the training frames of a KITTI data set with cars. docs/augment.md describes the result."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from PIL import Image
from rich.progress import track

from unposed3d.asset import Vehicle
from unposed3d.asset.collection import asset_folders
from unposed3d.asset.vehicle import RECORD_FILE
from unposed3d.datasets.kitti_frames import KittiFrame, lidar_bytes
from unposed3d.datasets.kitti_labels import DONT_CARE, read_labels
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike, atomic_file, check_destination
from unposed3d.runtime.reading import read_json, read_record, reading
from unposed3d.scene import kitti, kitti_copy
from unposed3d.scene.frames import Frame
from unposed3d.scene.harmonizing import Teacher
from unposed3d.scene.inserting import Insertion, insert
from unposed3d.scene.kitti_copy import Source
from unposed3d.scene.saving import label_record
from unposed3d.scene.scene import Scene
from unposed3d.scene.traffic import Side, choose_places

FORMAT_VERSION = 1
RECIPE_FILE, LOCK_FILE, RECORDS_FOLDER = "augment.json", ".augment.lock", "inserted"
MAX_CARS = 32  # a frame
SCRAPS = ".unposed3d-*.partial"

_load = lru_cache(maxsize=16)(Vehicle.load)


@dataclass(frozen=True)
class Filling:
    """How frames are filled. A frame's cars depend only on these, the library and its name."""

    seed: int = 0
    cars: int = 3  # the most in a frame
    traffic: Side = "right"
    harmonize: bool = True
    gloss: bool = True
    segment: bool = True

    def __post_init__(self) -> None:
        if not (self.seed >= 0 and 1 <= self.cars <= MAX_CARS and self.traffic in ("right", "left")):
            raise InputError(f"give a seed from 0, 1 to {MAX_CARS} cars a frame, and traffic on the right or the left")

    def fill(
        self, frame: Frame, assets: Sequence[Path], teacher: Teacher | None = None
    ) -> tuple[Insertion, list[Path]]:
        """The frame with cars on its free road, and the asset of each."""
        random = np.random.default_rng([self.seed, *frame.name.encode()])
        drawn = [assets[number] for number in random.choice(len(assets), self.cars, replace=len(assets) < self.cars)]
        vehicles = [_load(asset) for asset in drawn]
        placements = choose_places(frame, vehicles, self.traffic, random)
        insertion = insert(
            Scene([frame]),
            placements,
            harmonize=self.harmonize,
            teacher=teacher,
            gloss=self.gloss,
            segment=self.segment,
            seed=int(random.integers(2**31)),
        )
        return insertion, [drawn[vehicles.index(trip.vehicle)] for trip in insertion.trips]


@dataclass(frozen=True)
class Augmentation:
    frames: int  # in the training split
    cars: int  # inserted, in this run and those that it resumed
    resumed: int  # frames that were done already
    warnings: tuple[str, ...]


def augment(
    source: PathLike,
    library: PathLike,
    out: PathLike,
    seed: int = 0,
    *,
    cars: int = 3,
    traffic: Side = "right",
    harmonize: bool = True,
    teacher: Teacher | None = None,
    gloss: bool = True,
    segment: bool = True,
    splits: PathLike | None = None,
    progress: bool = False,
) -> Augmentation:
    """Copy a KITTI object data set, with cars on the free road of its training frames. Call it again to resume.

    Args:
        source: the official layout, or a folder that holds `image_2`, `calib`, `label_2` and `velodyne`.
        library: a folder of assets.
        out: a new folder, or one in which this call was cut short.
        seed: chooses the cars and their places.
        cars: the most to put into one frame.
        traffic: the side of the road that it keeps to.
        harmonize: match each car's colours to its frame's light.
        teacher: the image-to-image function that harmonizing follows. By default, the bundled one.
        gloss: add the sun's side light, and the scene's reflections in paint and glass.
        segment: outline with SAM 2 the labelled objects that stand in front of a car.
        splits: a folder with train.txt and val.txt. By default, the source's `ImageSets`.
        progress: show a bar.

    Raises:
        Unposed3dError: with one line that names the cause.
    """
    filling, out = Filling(seed, cars, traffic, harmonize, gloss, segment), Path(out)
    assets, data = asset_folders(library), Source.open(Path(source), None if splits is None else Path(splits))
    for given in (source, data.labelled[0].image.parent.parent, library):
        if out.resolve().is_relative_to(Path(given).resolve()) or Path(given).resolve().is_relative_to(out.resolve()):
            raise InputError(f"{out} and {given} must not lie one inside the other")
    _load.cache_clear()
    training, resumed = set(data.splits["train"]), 0
    jobs = [(frame, "training") for frame in data.labelled] + [(frame, "testing") for frame in data.testing]
    with _working_in(out, _recipe(filling, data, assets, teacher)):
        for frame, half in track(jobs, "Augmenting", transient=True, disable=not progress):
            target, is_filled = kitti_copy.target_of(frame, out / half), half == "training" and frame.name in training
            if target.calibration.exists():  # which is written last
                resumed += is_filled
                continue
            if is_filled:
                _write_filled(frame, target, filling, assets, teacher)
            else:
                kitti_copy.copy_sensors(frame, target)
                if half == "training":
                    kitti_copy.write_labels(frame, target, read_labels(frame.labels), ())
            kitti_copy.copy_geometry(frame, target)
        kitti_copy.write_splits(data, out)

    counts = [len(read_json(out / "training" / RECORDS_FOLDER / f"{name}.json")["cars"]) for name in training]
    warnings = (
        [] if data.has_splits else ["found no ImageSets, so every labelled frame is in train.txt, and none in val.txt"]
    )
    warnings += [f"{counts.count(0)} of {len(counts)} training frames have no room for a car"] if 0 in counts else []
    return Augmentation(len(training), sum(counts), resumed, tuple(warnings))


def _recipe(filling: Filling, data: Source, assets: Sequence[Path], teacher: Teacher | None) -> dict[str, Any]:
    """What must stay the same for a run to be resumed."""
    digests = {"data": hashlib.sha256(json.dumps(data.splits).encode()), "library": hashlib.sha256()}
    with reading("the data set or the library"):
        for frame in data.labelled:
            digests["data"].update(f"{frame.name} {frame.lidar.stat().st_size}".encode() + frame.labels.read_bytes())
        for asset in assets:
            digests["library"].update(bytes(Path(asset.name)) + (asset / RECORD_FILE).read_bytes())
    named = None if teacher is None else getattr(teacher, "__qualname__", type(teacher).__qualname__)
    return asdict(filling) | {"teacher": named} | {key: digest.hexdigest() for key, digest in digests.items()}


@contextmanager
def _working_in(out: Path, recipe: dict[str, Any]) -> Iterator[None]:
    record = out / RECIPE_FILE
    if record.exists():
        before = read_record(record, FORMAT_VERSION)
        with reading(record):
            if changed := [key for key in recipe if before[key] != recipe[key]]:
                raise InputError(f"{out} was started with another {changed[0]} setting; choose a new directory")
    else:
        check_destination(out, overwrite=True)
        if any(not path.match(SCRAPS) for path in out.glob("*")):
            raise InputError(f"{out} exists and is not empty; choose a new directory")
        kitti_copy.write_text(record, json.dumps({"format_version": FORMAT_VERSION, **recipe}, indent=1) + "\n")
    try:
        with FileLock(out / LOCK_FILE, timeout=0):
            for scrap in list(out.rglob(SCRAPS)):
                shutil.rmtree(scrap)
            yield
    except Timeout as error:
        raise InputError(f"another run is writing to {out}; wait for it to end") from error


def _write_filled(
    files: KittiFrame, target: KittiFrame, filling: Filling, assets: Sequence[Path], teacher: Teacher | None
) -> None:
    labels = read_labels(files.labels)
    insertion, used = filling.fill(kitti.read_frame(files, labels), assets, teacher)
    composite = insertion[0]
    # A car that turns out to be hidden would leave lidar points without a label.
    while len(added := kitti.car_labels(composite)) < len(insertion.trips):
        insertion = replace(insertion, trips=[trip for trip in insertion.trips if trip.number in added])
        composite = insertion[0]
    updated = kitti.updated_labels(labels, composite)

    record, records = label_record(composite, insertion.daylight.sun), target.image.parent.with_name(RECORDS_FOLDER)
    for row, car in enumerate(record["cars"], sum(label.kind != DONT_CARE for label in updated)):
        car |= {"asset": used[car["number"] - 1].name, "row": row}
    kitti_copy.write_text(records / f"{files.name}.json", json.dumps(record, indent=1) + "\n")
    kitti_copy.write_png(records / f"{files.name}.png", Image.fromarray(composite.instances.numpy()))
    kitti_copy.write_png(target.image, composite.image)
    kitti_copy.write_labels(files, target, updated, list(added.values()))
    if composite.sweep:
        with atomic_file(target.lidar) as draft:
            draft.write_bytes(lidar_bytes(composite.sweep.rows))
