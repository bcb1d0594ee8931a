"""An insertion's files. docs/scenes.md describes them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch.nn.functional as F
from PIL import Image
from rich.progress import track

from unposed3d.asset.contact import shadow_splats
from unposed3d.datasets.kitti.labels import format_labels
from unposed3d.geometry import Splats
from unposed3d.geometry.transform import Similarity
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike
from unposed3d.runtime.outputs import ASSET, OutputKind, is_record
from unposed3d.scene import kitti_rows
from unposed3d.scene.compositing import Composite
from unposed3d.scene.measuring.daylight import Sun
from unposed3d.splatfiles import write_ply

if TYPE_CHECKING:
    from unposed3d.scene.inserting import Insertion

FORMAT_VERSION = 1
PNG_EFFORT = 2


def _unlisted_files(folder: Path) -> Iterator[str]:
    suffixes = {"images": "png", "masks": "png", "depth": "npy", "labels": "json", "lidar": "bin", "label_2": "txt"}
    if frames := [label.stem for label in folder.glob("labels/*.json") if is_record(label)]:
        yield from (f"{kind}/{frame}.{suffix}" for frame in frames for kind, suffix in suffixes.items())
        yield from (f"assets/{car.name}/{name}" for car in folder.glob("assets/car-*") for name in ASSET.recognise(car))
        yield "scene.ply"


INSERTION = OutputKind("an insertion", _unlisted_files)


def label_record(composite: Composite, sun: Sun) -> dict[str, Any]:
    cars = [
        {
            "number": car.number,
            "category": car.category,
            **asdict(car.box),
            "vehicle_to_world": car.pose.tolist(),
            "box_2d": car.box_2d,
            "visible_box": car.visible_box,
            "truncation": car.truncation,
            "hidden": car.hidden,
            "occlusion": car.occlusion,
            "lidar_points": car.lidar_points,
        }
        for car in composite.cars
    ]
    objects = [
        {"kind": each.thing.kind, **asdict(each.thing.box), "occlusion": each.thing.occlusion, "hidden": each.hidden}
        for each in composite.objects
    ]
    return {"format_version": FORMAT_VERSION, "sun": asdict(sun), "cars": cars, "objects": objects}


def save(insertion: Insertion, directory: PathLike, overwrite: bool, assets: bool, progress: bool) -> None:
    scene = insertion.scene
    with INSERTION.writing(directory, overwrite, scene.files) as draft:

        def path(folder: str, name: str) -> Path:
            file = draft / folder / name
            if file.parent != draft / folder or file.exists():
                raise InputError(f"each frame needs a file name of its own, and {Path(name).stem!r} is not one")
            file.parent.mkdir(exist_ok=True)
            return file

        for index, composite in enumerate(track(insertion, "Inserting", transient=True, disable=not progress)):
            name, record = composite.frame.name, label_record(composite, insertion.daylight.sun)
            composite.image.save(path("images", f"{name}.png"), "PNG", compress_level=PNG_EFFORT)
            Image.fromarray(composite.instances.numpy()).save(path("masks", f"{name}.png"), "PNG")
            np.save(path("depth", f"{name}.npy"), composite.depth.numpy())
            path("labels", f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")
            if composite.sweep:
                composite.sweep.rows.numpy().astype("<f4").tofile(path("lidar", f"{name}.bin"))
            if scene.kitti_labels is not None:
                real = kitti_rows.updated_labels(scene.kitti_labels[index], composite)
                added = kitti_rows.car_labels(composite, scene.stride * index).values()
                rows = [*map(kitti_rows.as_object_label, real), *added]
                path("label_2", f"{name}.txt").write_text(format_labels(rows), encoding="utf-8")
        if scene.splats is not None:
            write_ply(merged_splats(insertion, scene.splats), draft / "scene.ply")
        if assets:
            for number, vehicle in enumerate(insertion.vehicles, 1):
                vehicle.save(draft / "assets" / f"car-{number}")


def merged_splats(insertion: Insertion, scene: Splats) -> Splats:
    """The scene's splats in their own coordinates, with each car and its contact shadow where its track starts."""
    clouds = [scene]
    for trajectory in insertion.trajectories:
        car = trajectory.at(trajectory.course.frames.start)
        to_world = Similarity(car.pose[:3, :3], car.pose[:3, 3])
        clouds += [to_world.splats(splats) for splats in (car.splats, shadow_splats(car.vehicle))]
    count = max(cloud.sh.shape[1] for cloud in clouds)
    padded = [replace(cloud, sh=F.pad(cloud.sh, (0, 0, 0, count - cloud.sh.shape[1]))) for cloud in clouds]
    return insertion.scene.to_world.inverse().splats(Splats.concatenate(padded))
