"""What every reader gives: cars, each with its photos and whatever else the data set knows."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from unposed3d.asset.category import Category
from unposed3d.geometry.boxes import moved
from unposed3d.photos.observation import Observation
from unposed3d.runtime.reading import reading
from unposed3d.splatfiles.plytable import columns, read_tables


@dataclass(frozen=True)
class Scan:
    """A car measured in metres, in a frame whose axes run along its box but may point either way."""

    box: Tensor  # [2, 3], the least and greatest corner
    cloud: Path  # a PLY file of points, which may be missing
    from_cloud: Tensor = field(default_factory=lambda: torch.eye(4))  # from the file's frame to the box's

    def read_points(self) -> Tensor:
        """[N, 3], and none if there is no file."""
        if not self.cloud.exists():
            return torch.zeros(0, 3)
        with reading(self.cloud), self.cloud.open("rb") as file:
            points = moved(columns(read_tables(file)["vertex"], "xyz"), self.from_cloud)
        return points[points.isfinite().all(1)]

    def seen_from(self, to_scan: Tensor) -> Scan:
        """In another frame, whose axes also run along the box."""
        from_scan = to_scan.inverse()
        return Scan(moved(self.box, from_scan).sort(0).values, self.cloud, from_scan @ self.from_cloud)


@dataclass(frozen=True)
class Car:
    name: str  # unique in its data set, and any text: not safe as a file name
    frames: tuple[Observation, ...]  # a video is one frame, whose photo is the clip
    size: Tensor | None = None  # length, width, height
    scan: Scan | None = None  # in the frame of the `scan_pose`s, or of the `pose`s once it has a size
    category: Category | None = None
