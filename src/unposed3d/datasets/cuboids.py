"""What each camera of a driving log sees of a labelled 3D box."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from unposed3d.geometry.boxes import UNIT_CORNERS
from unposed3d.photos.observation import Observation

LEAST_INSIDE = 0.2  # of a car's 2D box, for a camera to count as seeing it
NEAREST = 0.1  # metres

Array = NDArray[Any]  # of float64: a map's coordinates are too large for float32


@dataclass(frozen=True)
class Cuboids:
    """The labelled boxes of one instant."""

    to_world: Array  # [N, 4, 4], from each one's vehicle frame
    sizes: Array  # [N, 3]: length, width, height

    @staticmethod
    def of(rotations: ArrayLike, feet: ArrayLike, sizes: ArrayLike) -> Cuboids:
        """`feet` are the centres of their footprints."""
        sides = np.array(sizes, float)
        to_world = np.tile(np.eye(4), (len(sides), 1, 1))
        to_world[:, :3, :3], to_world[:, :3, 3] = rotations, feet
        return Cuboids(to_world, sides)


@dataclass(frozen=True)
class Exposure:
    photo: Path
    size: tuple[float, float]
    intrinsics: Tensor
    world_to_camera: Array

    def observe(self, cuboids: Cuboids, index: int, unhidden: float) -> Observation | None:
        """One of the boxes, unless it is out of the frame. Its obstacles are the nearer ones that overlap it."""
        poses = self.world_to_camera @ cuboids.to_world
        corners = (UNIT_CORNERS.numpy() * cuboids.sizes[:, None]) @ poses[:, :3, :3].swapaxes(1, 2) + poses[
            :, None, :3, 3
        ]
        ahead = corners[..., 2].min(1) >= NEAREST
        if not ahead[index]:
            return None
        pixels = (corners / corners[..., 2:].clip(NEAREST)) @ self.intrinsics[:2].numpy().T
        whole = np.stack([pixels.min(1), pixels.max(1)], 1)
        boxes = whole.clip(0, self.size)
        inside = float(np.diff(boxes[index], axis=0).prod()) / float(np.diff(whole[index], axis=0).prod())
        if not inside >= LEAST_INSIDE:
            return None
        distances = np.linalg.norm(poses[:, :3, 3], axis=1)
        overlapping = ((boxes[:, 0] < boxes[index, 1]) & (boxes[index, 0] < boxes[:, 1])).all(1)
        in_front = boxes[ahead & overlapping & (distances < distances[index])]
        return Observation(
            self.photo,
            tuple(boxes[index].ravel().tolist()),
            intrinsics=self.intrinsics,
            pose=torch.from_numpy(poses[index]).float(),
            visible=inside * unhidden,
            obstacles=tuple(map(tuple, in_front.reshape(-1, 4).tolist())),
        )
