"""The nuScenes schema, which Lyft's data shares. Each instance is one car, seen in the cameras' key frames."""

from __future__ import annotations

import json
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor

from unposed3d.datasets.calibration import checked_intrinsics, checked_size
from unposed3d.datasets.cars import Car
from unposed3d.datasets.parsing import ENCODING, relative_path
from unposed3d.geometry.boxes import UNIT_CORNERS
from unposed3d.photos.observation import Observation
from unposed3d.runtime.reading import reading

MARKER = "sample_annotation.json"
CATEGORIES = ("vehicle.car", "car")
UNHIDDEN = {"1": 0.2, "2": 0.5, "3": 0.7, "4": 1.0}  # for each visibility token
LEAST_INSIDE = 0.2  # of a car's 2D box, for a camera to count as seeing it
NEAREST = 0.1  # metres


Record = dict[str, Any]


@dataclass(frozen=True)
class Exposure:
    photo: Path
    size: tuple[int, int]
    intrinsics: Tensor
    world_to_camera: NDArray[Any]  # float64: a map's coordinates are too large for float32


def _table_folders(source: Path) -> list[Path]:
    patterns = (MARKER, f"v1.*/{MARKER}", f"v1.*/v1.*/{MARKER}")
    return sorted(marker.parent for pattern in patterns for marker in source.glob(pattern))


def recognises(source: Path) -> bool:
    return bool(_table_folders(source))


def _table(folder: Path, name: str, keep: Callable[[Record], object] = bool) -> dict[str, Record]:
    """Records by token. Those that `keep` rejects, most of a gigabyte in some tables, are dropped while parsing."""
    with reading(path := folder / f"{name}.json"):
        records = json.loads(path.read_text(ENCODING), object_hook=lambda record: record if keep(record) else None)
        return {record["token"]: record for record in records if record}


def _placement(record: Record) -> NDArray[np.float64]:
    """[4, 4], from the frame of what the record places to the frame that it is placed in."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(np.roll(record["rotation"], -1)).as_matrix()
    matrix[:3, 3] = record["translation"]
    return matrix


def _exposures(folder: Path) -> dict[str, list[Exposure]]:
    """Each sample's photos."""
    cameras = _table(folder, "calibrated_sensor", lambda record: record["camera_intrinsic"])
    photos = _table(
        folder, "sample_data", lambda record: record["is_key_frame"] and record["calibrated_sensor_token"] in cameras
    )
    moments = {photo["ego_pose_token"] for photo in photos.values()}
    ego_poses = _table(folder, "ego_pose", lambda record: record["token"] in moments)
    lenses = {token: checked_intrinsics(camera["camera_intrinsic"]) for token, camera in cameras.items()}
    for lens in lenses.values():
        lens[:2, 2] += 0.5  # its pixel centres are on whole numbers
    root, exposures = Path(os.path.abspath(folder)).parent, defaultdict(list)
    # The tables list all ten archives of photos, and most people fetch only some.
    fetched = [photo for photo in photos.values() if relative_path(root, photo["filename"]).exists()]
    for photo in sorted(fetched or photos.values(), key=lambda photo: photo["timestamp"]):
        camera = photo["calibrated_sensor_token"]
        to_world = _placement(ego_poses[photo["ego_pose_token"]]) @ _placement(cameras[camera])
        path, size = relative_path(root, photo["filename"]), (photo["width"], photo["height"])
        exposures[photo["sample_token"]].append(Exposure(path, size, lenses[camera], np.linalg.inv(to_world)))
    return exposures


def _size(annotation: Record) -> list[float]:
    width, length, height = annotation["size"]
    return [length, width, height]


def _frames(annotation: Record, exposures: list[Exposure]) -> Iterator[Observation]:
    to_world, size = _placement(annotation), _size(annotation)
    to_world[:3, 3] -= to_world[:3, 2] * size[2] / 2  # from the box's centre to the ground
    for exposure in exposures:
        pose = exposure.world_to_camera @ to_world
        corners = ((UNIT_CORNERS.numpy() * size) @ pose[:3, :3].T + pose[:3, 3]) @ exposure.intrinsics.numpy().T
        if corners[:, 2].min() < NEAREST:
            continue
        pixels = corners[:, :2] / corners[:, 2:]
        whole = np.stack([pixels.min(0), pixels.max(0)])
        x0, y0, x1, y1 = whole.clip(0, exposure.size).ravel().tolist()
        inside = (x1 - x0) * (y1 - y0) / math.prod((whole[1] - whole[0]).tolist())
        if inside >= LEAST_INSIDE:
            yield Observation(
                exposure.photo,
                (x0, y0, x1, y1),
                intrinsics=exposure.intrinsics,
                pose=torch.from_numpy(pose).float(),
                visible=inside * UNHIDDEN.get(annotation.get("visibility_token", ""), 1.0),
            )


def _read_tables(folder: Path) -> Iterator[Car]:
    kinds = _table(folder, "category", lambda record: record["name"] in CATEGORIES)
    instances = _table(folder, "instance", lambda record: record["category_token"] in kinds)
    exposures, tracks = _exposures(folder), defaultdict(list)
    for annotation in _table(folder, "sample_annotation", lambda r: r["instance_token"] in instances).values():
        tracks[annotation["instance_token"]].append(annotation)
    order = {sample: number for number, sample in enumerate(exposures)}
    for instance, track in tracks.items():
        track.sort(key=lambda annotation: order.get(annotation["sample_token"], 0))
        frames = (frame for entry in track for frame in _frames(entry, exposures.get(entry["sample_token"], [])))
        yield Car(instance, tuple(frames), checked_size(np.median([_size(entry) for entry in track], 0)))


def read(source: Path) -> Iterator[Car]:
    seen = set()  # the mini set repeats cars of the full one
    for folder in _table_folders(source):
        with reading(f"the nuScenes log in {folder}"):
            for car in _read_tables(folder):
                if car.name not in seen:
                    seen.add(car.name)
                    yield car
