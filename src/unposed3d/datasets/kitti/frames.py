"""Finding KITTI's frames and the files that go with each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from unposed3d.datasets.folders import is_footage, visible_entries
from unposed3d.datasets.kitti.labels import Label, read_labels
from unposed3d.runtime.reading import reading

OBJECT_IMAGES, TRACKING_IMAGES = "image_2", "image_02"
LIDAR_POINT = np.dtype(("<f4", 4))


@dataclass(frozen=True)
class KittiFrame:
    """Only the image is known to exist."""

    image: Path
    calibration: Path
    labels: Path  # in a sequence, this holds every frame's
    lidar: Path
    sequence: str | None = None

    @property
    def name(self) -> str:
        return self.image.stem


def kitti_folders(root: Path) -> list[Path]:
    """The folders that hold `calib` and images: `root`, its `object` and `tracking`, or the `training` of those."""
    places = (root / half / split for half in ("", "object", "tracking") for split in ("", "training"))
    return [place for place in places if (place / OBJECT_IMAGES).is_dir() or (place / TRACKING_IMAGES).is_dir()]


def object_frames(folder: Path) -> list[KittiFrame]:
    """The frames under one of `kitti_folders`, or under `testing`, that are in no sequence."""
    return [
        KittiFrame(
            image,
            folder / "calib" / f"{image.stem}.txt",
            folder / "label_2" / f"{image.stem}.txt",
            folder / "velodyne" / f"{image.stem}.bin",
        )
        for image in images_in(folder / OBJECT_IMAGES)
    ]


def sequences(folder: Path) -> Iterator[list[KittiFrame]]:
    """The frames of each tracking sequence under one of `kitti_folders`."""
    for images in visible_entries(folder / TRACKING_IMAGES) if (folder / TRACKING_IMAGES).is_dir() else ():
        name = images.name
        calibration, labels = (folder / kind / f"{name}.txt" for kind in ("calib", "label_02"))
        frames = [
            KittiFrame(image, calibration, labels, folder / "velodyne" / name / f"{image.stem}.bin", name)
            for image in images_in(images)
            if image.stem.isdecimal()
        ]
        if frames:
            yield frames


def sequence_labels(frames: Sequence[KittiFrame]) -> list[list[Label]]:
    """The labels of each frame of one sequence."""
    by_frame = defaultdict(list)
    for label in read_labels(frames[0].labels):
        by_frame[label.frame].append(label)
    return [by_frame[int(frame.name)] for frame in frames]


def read_lidar(path: Path) -> Tensor:
    """[N, 4]: x forward, y left, z up and reflectance."""
    with reading(f"the lidar sweep {path}"):
        data = path.read_bytes()
        if len(data) % LIDAR_POINT.itemsize:
            raise ValueError("it is cut off, or its points aren't four float32 each")
        return torch.from_numpy(np.frombuffer(data, LIDAR_POINT).copy())


def lidar_bytes(points: Tensor) -> bytes:
    """The file that `read_lidar` reads."""
    return points.numpy().astype(LIDAR_POINT.base).tobytes()


def images_in(folder: Path) -> list[Path]:
    return [path for path in visible_entries(folder) if is_footage(path)] if folder.is_dir() else []
