"""KITTI's label rows, and the poses that they stand for."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from unposed3d.asset.category import Category
from unposed3d.datasets.kitti.calibration import PIXEL_SHIFT
from unposed3d.datasets.parsing import read_lines
from unposed3d.geometry import rigid_matrix
from unposed3d.runtime.reading import reading

DONT_CARE = "DontCare"
SPELLINGS = ("Car", "Van", "Truck", "Pedestrian", "Person_sitting", "Person", "Cyclist", "Tram", "Misc", DONT_CARE)
KIND_OF = {Category.CAR: "Car", Category.VAN: "Van", Category.PICKUP: "Truck"}
COLUMNS = 15  # a score may follow, and tracking rows start with a frame and a track


@dataclass(frozen=True)
class Label:
    kind: str  # Car, Van, Pedestrian, DontCare and so on
    truncation: float  # the share outside the image; in tracking rows a level: 0, 1 or 2
    occlusion: int  # 0 none, 1 partly, 2 largely, 3 unknown
    alpha: float  # `rotation` less the bearing from the camera
    box: tuple[float, float, float, float]  # x0, y0, x1, y1, with pixel centres at index + 0.5
    size: tuple[float, float, float]  # length, width, height
    location: tuple[float, float, float]  # of the centre of its footprint, in the rectified frame
    rotation: float  # about the rectified y axis: 0 when it faces right, -π/2 when it faces away
    score: float | None = None
    frame: int | None = None  # these two are in tracking rows only
    track: int | None = None

    @property
    def pose(self) -> Tensor:
        """[4, 4], from the vehicle frame to the rectified frame."""
        cos, sin = math.cos(self.rotation), math.sin(self.rotation)
        return rigid_matrix(torch.tensor([[cos, sin, 0], [0, 0, -1], [-sin, cos, 0]]), torch.tensor(self.location))

    @staticmethod
    def at_pose(
        pose: Tensor,
        size: Sequence[float],
        box: Sequence[float],
        truncation: float = 0.0,
        occlusion: int = 0,
        category: Category = Category.CAR,
    ) -> Label:
        """A car's label, the inverse of `pose`. Labels have no room for pitch or roll."""
        (x, y, z), (length, width, height), (x0, y0, x1, y1) = pose[:3, 3].tolist(), map(float, size), map(float, box)
        rotation = math.atan2(-pose[2, 0], pose[0, 0])
        alpha = math.remainder(rotation - math.atan2(x, z), math.tau)
        return Label(
            KIND_OF[category],
            truncation,
            occlusion,
            alpha,
            (x0, y0, x1, y1),
            (length, width, height),
            (x, y, z),
            rotation,
        )


def spelled_as_kitti(kind: str) -> str:
    """Its own scorer ignores case, so other tools write `car`."""
    return next((known for known in SPELLINGS if known.lower() == kind.lower()), kind)


def parse_label(row: str) -> Label:
    """An object or tracking row. Raises ValueError."""
    words = row.split()
    if not COLUMNS <= len(words) <= COLUMNS + 3:
        raise ValueError(f"a label has {COLUMNS} columns, or {COLUMNS + 2} in a sequence, not {len(words)}")
    frame, track = (int(words.pop(0)), int(words.pop(0))) if len(words) >= COLUMNS + 2 else (None, None)
    values = [float(word) for word in words[1:]]
    if not all(map(math.isfinite, values)):
        raise ValueError("a label's numbers must be finite")
    truncation, occlusion, alpha, *corners, height, width, length, x, y, z, rotation = values[: COLUMNS - 1]
    x0, y0, x1, y1 = (corner + PIXEL_SHIFT for corner in corners)
    score = values[-1] if len(words) > COLUMNS else None
    kind, box, size = spelled_as_kitti(words[0]), (x0, y0, x1, y1), (length, width, height)
    return Label(kind, truncation, int(occlusion), alpha, box, size, (x, y, z), rotation, score, frame, track)


def format_label(label: Label) -> str:
    """A tracking row if the label has a frame, else an object row, each with KITTI's number of decimals."""
    tracked = label.frame is not None
    box = (max(corner - PIXEL_SHIFT, 0) for corner in label.box)
    values = (label.alpha, *box, *label.size[::-1], *label.location, label.rotation)
    start = [label.frame, label.track] if tracked else []
    truncation = format(label.truncation, "g" if tracked else ".2f")
    measures = (format(value, ".6f" if tracked else ".2f") for value in values)
    end = [] if label.score is None else [label.score]
    return " ".join(map(str, [*start, label.kind, truncation, label.occlusion, *measures, *end]))


def read_labels(path: Path) -> list[Label]:
    labels = []
    for where, row in read_lines(path):
        with reading(where):
            labels.append(parse_label(row))
    return labels


def format_labels(labels: Iterable[Label]) -> str:
    """A label file's text, with each frame's DontCare rows last, where detectors expect them."""
    ordered = sorted(labels, key=lambda label: (label.frame or 0, label.kind == DONT_CARE))
    return "".join(f"{format_label(label)}\n" for label in ordered)
