"""The nuScenes schema, which Lyft's data shares. Each instance is one car, seen in the cameras' key frames."""

from __future__ import annotations

import json
import os
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from unposed3d.datasets.calibration import checked_intrinsics, checked_size
from unposed3d.datasets.cars import Car
from unposed3d.datasets.cuboids import Cuboids, Exposure
from unposed3d.datasets.parsing import ENCODING, relative_path
from unposed3d.photos.observation import Observation
from unposed3d.runtime.reading import reading

MARKER = "sample_annotation.json"
CATEGORIES = ("vehicle.car", "car")
UNHIDDEN = {"1": 0.2, "2": 0.5, "3": 0.7, "4": 1.0}  # for each visibility token
BOX_NUMBERS = 10  # centre, size and xyzw; a log's million boxes would fill the memory as records


Record = dict[str, Any]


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


def _annotations(folder: Path, cars: Collection[str]) -> tuple[dict[str, list[Record]], dict[str, array[float]]]:
    """Each car's annotations, and each sample's boxes of every class, among which an annotation has its `row`."""
    boxes: dict[str, array[float]] = defaultdict(lambda: array("d"))

    def keep(record: Record) -> bool:
        (x, y, z), (width, length, height), (w, i, j, k) = (record[key] for key in ("translation", "size", "rotation"))
        record["row"] = len(boxes[record["sample_token"]]) // BOX_NUMBERS
        boxes[record["sample_token"]].extend((x, y, z, length, width, height, i, j, k, w))
        return record["instance_token"] in cars

    tracks = defaultdict(list)
    for annotation in _table(folder, "sample_annotation", keep).values():
        tracks[annotation["instance_token"]].append(annotation)
    return tracks, boxes


def _cuboids(boxes: array[float]) -> Cuboids:
    centres, sizes, xyzw = np.split(np.reshape(boxes, (-1, BOX_NUMBERS)), [3, 6], 1)
    rotations = Rotation.from_quat(xyzw).as_matrix()
    return Cuboids.of(rotations, centres - rotations[..., 2] * sizes[:, 2:] / 2, sizes)


def _read_tables(folder: Path) -> Iterator[Car]:
    kinds = _table(folder, "category", lambda record: record["name"] in CATEGORIES)
    instances = _table(folder, "instance", lambda record: record["category_token"] in kinds)
    exposures, (tracks, boxes) = _exposures(folder), _annotations(folder, instances)
    order = {sample: number for number, sample in enumerate(exposures)}
    for instance, track in tracks.items():
        frames: list[Observation] = []
        sizes = []
        for annotation in sorted(track, key=lambda annotation: order.get(annotation["sample_token"], 0)):
            sample, row = annotation["sample_token"], annotation["row"]
            cuboids, unhidden = _cuboids(boxes[sample]), UNHIDDEN.get(annotation.get("visibility_token", ""), 1.0)
            frames += filter(None, (exposure.observe(cuboids, row, unhidden) for exposure in exposures.get(sample, [])))
            sizes.append(cuboids.sizes[row])
        yield Car(instance, tuple(frames), checked_size(np.median(sizes, 0)))


def read(source: Path) -> Iterator[Car]:
    seen = set()  # the mini set repeats cars of the full one
    for folder in _table_folders(source):
        with reading(f"the nuScenes log in {folder}"):
            for car in _read_tables(folder):
                if car.name not in seen:
                    seen.add(car.name)
                    yield car
