"""KITTI's calibration files, in the spelling of the object benchmark or of the tracking one."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from unposed3d.datasets.parsing import numbers, read_lines
from unposed3d.geometry import Cameras, intrinsic_matrix, rigid_matrix
from unposed3d.runtime.reading import reading, unrepeated

PIXEL_SHIFT = 0.5  # KITTI puts pixel centres on whole numbers
OBJECT_SPELLING = {"R_rect": "R0_rect", "Tr_velo_cam": "Tr_velo_to_cam", "Tr_imu_velo": "Tr_imu_to_velo"}
ROW_ORDER = ("P0", "P1", "P2", "P3", "R0_rect", "Tr_velo_to_cam", "Tr_imu_to_velo")


@dataclass(frozen=True)
class Calibration:
    """Labels are in the rectified frame (x right, y down, z forward), 6 cm beside the camera that took `image_2`."""

    intrinsics: Tensor  # [3, 3], with pixel centres at index + 0.5
    rectified_to_camera: Tensor  # [4, 4]
    lidar_to_rectified: Tensor  # [4, 4]
    rows: dict[str, tuple[float, ...]]  # as in the file, under the object benchmark's keys

    @property
    def lidar_to_camera(self) -> Tensor:
        return self.rectified_to_camera @ self.lidar_to_rectified

    def camera(self, width: int, height: int) -> Cameras:
        """The camera of `image_2`, with the rectified frame as its world."""
        return Cameras(self.rectified_to_camera, self.intrinsics, width, height)


def read_rows(path: Path, keys: Collection[str]) -> dict[str, tuple[float, ...]]:
    """Those of the file's rows of numbers, under the object benchmark's keys."""
    rows = []
    for where, line in read_lines(path):
        key, *values = line.replace(":", " ", 1).split() or [""]
        if (key := OBJECT_SPELLING.get(key, key)) in keys:
            with reading(where):
                rows.append((key, tuple(map(float, values))))
    with reading(path):
        return unrepeated(rows)


def calibration_of(rows: dict[str, tuple[float, ...]]) -> Calibration:
    """Of the camera whose projection is `P2`. Raises KeyError or ValueError."""
    projection, to_camera = (numbers(rows[key], key, 3, 4) for key in ("P2", "Tr_velo_to_cam"))
    turn = numbers(rows["R0_rect"], "R0_rect", 3, 3)
    focal = projection.diagonal()[:2]
    if (focal <= 0).any() or abs(projection[2, 2] - 1) > 1e-3:
        raise ValueError("P2 is not a camera's projection")
    if abs(turn.det() * to_camera[:, :3].det() - 1) > 0.01:
        raise ValueError("R0_rect and Tr_velo_to_cam must hold rotations")
    return Calibration(
        intrinsic_matrix(focal, projection[:2, 2] + PIXEL_SHIFT),
        rigid_matrix(torch.eye(3), torch.linalg.solve(projection[:, :3], projection[:, 3])),
        rigid_matrix(turn @ to_camera[:, :3], turn @ to_camera[:, 3]),
        rows,
    )


def read_calibration(path: Path) -> Calibration:
    with reading(f"the calibration {path}"):
        return calibration_of(read_rows(path, ROW_ORDER))


def format_calibration(calibration: Calibration) -> str:
    """The object benchmark's file. Detectors find rows by line number, so one that the source lacks is zeros."""
    rows = ((key, calibration.rows.get(key, (0.0,) * 12)) for key in ROW_ORDER)
    return "".join(f"{key}: {' '.join(f'{value:.12e}' for value in values)}\n" for key, values in rows)
