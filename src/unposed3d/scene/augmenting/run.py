"""Filling the training frames of a KITTI data set with cars. docs/augment.md describes the result."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image
from rich.progress import track

from unposed3d.asset.collection import MIN_CONFIDENCE, Selection, sound_vehicle
from unposed3d.datasets.kitti.frames import KittiFrame, lidar_bytes
from unposed3d.datasets.kitti.labels import DONT_CARE, read_labels
from unposed3d.runtime.digests import digest
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike, atomic_file
from unposed3d.runtime.outputs import ASSET_FILES, check_apart
from unposed3d.runtime.reading import read_json
from unposed3d.scene import kitti_rows
from unposed3d.scene.augmenting import kitti_copy
from unposed3d.scene.augmenting.filling import Filling, load_asset
from unposed3d.scene.augmenting.kitti_copy import Source
from unposed3d.scene.augmenting.resuming import Recipe, Task, teacher_digest, working_in
from unposed3d.scene.augmenting.traffic import Side
from unposed3d.scene.harmonizing import Teacher
from unposed3d.scene.saving import label_record
from unposed3d.scene.world import kitti


@dataclass(frozen=True)
class Augmentation:
    frames: int  # in the training split
    cars: int  # inserted, in this run and those that it resumed
    resumed: int  # frames that were done already
    warnings: tuple[str, ...]
    failed: dict[str, str] = field(default_factory=dict)  # the damaged assets, which weren't used, with the reason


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
    min_confidence: float = MIN_CONFIDENCE,
    overwrite: bool = False,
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
        min_confidence: leave out the library's unreviewed cars whose confidence is under this.
        overwrite: redo the frames that a new run would make differently.
        progress: show a bar.

    Raises:
        Unposed3dError: with one line that names the cause.
    """
    filling, out = Filling(seed, cars, traffic, harmonize, gloss, segment), Path(out)
    selection, data = Selection.at(library, min_confidence), Source.open(Path(source), Path(splits) if splits else None)
    check_apart(out, source, data.labelled[0].image.parent.parent, library)
    assets, failed = _sound_assets(selection.used)
    digests = {asset.name: digest([asset / name for name in ASSET_FILES]) for asset in assets}
    recipe = Recipe(filling, teacher_digest(teacher if harmonize else None), digests, damaged=failed)
    training = set(data.splits["train"])
    tasks = [
        Task(frame, kitti_copy.target_of(frame, out / half), half == "training" and frame.name in training)
        for half, frames in (("training", data.labelled), ("testing", data.testing))
        for frame in frames
    ]
    load_asset.cache_clear()
    with working_in(out, recipe, tasks, overwrite) as outdated:
        waiting = [task for task in tasks if not task.is_finished]
        for task in track(waiting, "Augmenting", transient=True, disable=not progress):
            task.undo()  # whatever a killed run began, perhaps with other splits
            used = []
            if task.is_filled:
                used = _write_filled(task.source, task.target, filling, assets, teacher)
            else:
                kitti_copy.copy_sensors(task.source, task.target)
                if task.target.image.is_relative_to(out / "training"):
                    kitti_copy.write_labels(task.source, task.target, read_labels(task.source.labels), ())
            recipe.write_stamp(task, used)
            kitti_copy.copy_geometry(task.source, task.target)
        kitti_copy.write_splits(data, out)

    counts = [len(read_json(kitti_copy.records_of(task.target)[0])["cars"]) for task in tasks if task.is_filled]
    warnings = list(selection.warnings)
    if not data.has_splits:
        warnings.append("found no ImageSets, so every labelled frame is in train.txt, and none in val.txt")
    if 0 in counts:
        warnings.append(f"{counts.count(0)} of {len(counts)} training frames have no room for a car")
    if outdated:
        warnings.append(f"kept {outdated} frames from another choice of cars or version; --overwrite redoes them")
    resumed = len(training) - sum(task.is_filled for task in waiting)
    return Augmentation(len(training), sum(counts), resumed, tuple(warnings), failed)


def _sound_assets(assets: Sequence[Path]) -> tuple[list[Path], dict[str, str]]:
    """Those that can be used, and what is wrong with each of the others."""
    failed = {}
    for asset in assets:
        try:
            sound_vehicle(asset)
        except InputError as error:
            failed[asset.name] = str(error)
            if len(failed) == len(assets):
                raise InputError(f"no car can be used; {asset.name}: {error}") from error
    return [asset for asset in assets if asset.name not in failed], failed


def _write_filled(
    files: KittiFrame, target: KittiFrame, filling: Filling, assets: Sequence[Path], teacher: Teacher | None
) -> list[str]:
    """Returns the names of the assets that are in the frame."""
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

    record, (record_file, mask_file) = label_record(composite, insertion.daylight.sun), kitti_copy.records_of(target)
    for row, car in enumerate(record["cars"], sum(label.kind != DONT_CARE for label in updated)):
        car |= {"asset": used[car["number"] - 1].name, "row": row}
    kitti_copy.write_text(record_file, json.dumps(record, indent=1) + "\n")
    kitti_copy.write_png(mask_file, Image.fromarray(composite.instances.numpy()))
    kitti_copy.write_png(target.image, composite.image)
    kitti_copy.write_labels(files, target, updated, list(added.values()))
    if composite.sweep:
        with atomic_file(target.lidar) as draft:
            draft.write_bytes(lidar_bytes(composite.sweep.rows))
    return [car["asset"] for car in record["cars"]]
