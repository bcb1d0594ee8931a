"""Filling the training frames of a KITTI data set with cars. docs/augment.md describes the result."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image
from rich.progress import track

from unposed3d.asset.collection import asset_folders
from unposed3d.datasets.kitti.frames import KittiFrame, lidar_bytes
from unposed3d.datasets.kitti.labels import DONT_CARE, read_labels
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike, atomic_file
from unposed3d.runtime.reading import read_json
from unposed3d.scene import kitti_rows
from unposed3d.scene.augmenting import kitti_copy
from unposed3d.scene.augmenting.filling import Filling, load_asset
from unposed3d.scene.augmenting.kitti_copy import Source
from unposed3d.scene.augmenting.resuming import recipe_of, working_in
from unposed3d.scene.augmenting.traffic import Side
from unposed3d.scene.harmonizing import Teacher
from unposed3d.scene.saving import label_record
from unposed3d.scene.world import kitti

RECORDS_FOLDER = "inserted"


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
        gloss: add the sun's side light, the scene's reflections, clear windows, and letters on blank plates.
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
    load_asset.cache_clear()
    training, resumed = set(data.splits["train"]), 0
    jobs = [(frame, "training") for frame in data.labelled] + [(frame, "testing") for frame in data.testing]
    with working_in(out, recipe_of(filling, data, assets, teacher)):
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


def _write_filled(
    files: KittiFrame, target: KittiFrame, filling: Filling, assets: Sequence[Path], teacher: Teacher | None
) -> None:
    labels = read_labels(files.labels)
    insertion, used = filling.fill(kitti.read_frame(files, labels), assets, teacher)
    composite = insertion[0]
    # A car that turns out to be hidden would leave lidar points without a label.
    while len(added := kitti_rows.car_labels(composite)) < len(insertion.trajectories):
        insertion = replace(
            insertion, trajectories=[trajectory for trajectory in insertion.trajectories if trajectory.number in added]
        )
        composite = insertion[0]
    updated = kitti_rows.updated_labels(labels, composite)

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
