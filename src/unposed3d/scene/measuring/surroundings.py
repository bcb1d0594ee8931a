"""How far away each pixel of a frame is, and so what hides a car."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from unposed3d.geometry.images import blur, ramp
from unposed3d.scene.measuring import outlines
from unposed3d.scene.world.frames import Frame
from unposed3d.scene.world.windows import Window

RAISED = 0.22  # metres over a car's own ground; anything lower is road or kerb, and hides nothing
DEPTH_SLACK = 0.1  # metres
# A pixel goes to the lidar point that costs least. Costs are squared distances, in spacings between points.
REACH = 2.2
COLOR_STEP, MOST_FOR_COLOR = 0.09, 3.0  # a change in the root of the colour that costs 1, and the most it can cost
NEAR_BONUS = 0.25  # for being e times nearer: the lidar sees past edges that the camera doesn't
RAGGEDNESS, JAGGEDNESS = 0.38, 0.6  # smoothed away from an edge: of the spacing, or in pixels for a depth map or mask
EDGE = (0.4, 0.72)  # cuts into what hides a car, since a fringe of old background shows more than a lost sliver


@dataclass(frozen=True, eq=False)
class Surroundings:
    frame: Frame
    distance: Tensor  # [H, W], metres from the camera; infinite where unknown
    height: Tensor  # [H, W], world z; infinite on labelled objects
    raggedness: float = JAGGEDNESS  # pixels

    @staticmethod
    def of(frame: Frame) -> Surroundings:
        if frame.depth is not None and frame.has_dense_depth:
            ahead = frame.camera_rays(frame.window)[..., 2]
            distance = torch.where((frame.depth > 0) & (ahead > 0), frame.depth / ahead, math.inf)
            measured = Surroundings(frame, distance, frame.eye[2] + distance * frame.rays(frame.window)[..., 2])
        else:
            measured = _from_points(frame)
        measured._add_objects()
        return measured

    @staticmethod
    def empty(frame: Frame) -> Surroundings:
        """In which nothing hides a car."""
        size = frame.image.shape[1:]
        return Surroundings(frame, torch.full(size, math.inf), torch.zeros(size))

    def _add_objects(self) -> None:
        """Masks give exact edges. Without one, a vehicle's outline still closes its glass, which lidar misses."""
        frame = self.frame
        for thing in frame.objects:
            is_seen = frame.has_dense_depth or (len(frame.points) and not outlines.is_vehicle(thing.box))
            if thing.mask is None and is_seen:
                continue
            if thing.mask is not None and thing.mask.any():
                window = Window.around(thing.mask.nonzero().flip(1) + 0.5)
            elif not (window := outlines.window_of(frame, thing)).area:
                continue
            covered = outlines.outline(frame, thing, window)
            near, far = thing.box.crossing(frame.eye, frame.rays(window))
            distance = self.distance[window.slices]
            is_measured = thing.mask is None or frame.has_dense_depth
            covered = covered & (distance > (torch.maximum(near, far) if is_measured else near))
            distance.copy_(torch.where(covered, near, distance))
            self.height[window.slices].masked_fill_(covered, math.inf)

    def openness(self, window: Window, distance: Tensor, pose: Tensor) -> Tensor:
        """The share of each pixel [h, w] that shows something `distance` away, of a car whose pose is `pose`."""
        frame, seen, up = self.frame, self.distance[window.slices], pose[:3, 2]
        nearer = seen < distance - DEPTH_SLACK
        if not nearer.any():
            return torch.ones_like(seen)
        along = (frame.eye - pose[:3, 3])[:2] @ up[:2] + seen * (frame.rays(window)[..., :2] @ up[:2])
        hidden = (nearer & (along + up[2] * (self.height[window.slices] - pose[2, 3]) > RAISED)).float()
        return 1 - ramp(blur(hidden, self.raggedness), *EDGE)


def _from_points(frame: Frame) -> Surroundings:
    points, size = frame.points, frame.image.shape[1:]
    for thing in frame.objects:
        if thing.mask is not None:
            points = points[~outlines.holds(thing, points)]
    indices, pixels = frame.in_picture(points)
    if not len(indices):
        return Surroundings.empty(frame)
    points, spacing = points[indices], _spacing(pixels, frame.window)
    distances = (points - frame.eye).norm(dim=-1)
    owners = np.full(size, len(points), np.int32)
    _share_out(frame.image.numpy(), pixels.numpy(), (NEAR_BONUS * distances.log()).numpy(), spacing, owners)
    distance, height = (
        torch.from_numpy(np.append(values, np.float32("inf"))[owners])
        for values in (distances.numpy(), points[:, 2].numpy())
    )
    return Surroundings(frame, distance, height, RAGGEDNESS * spacing)


def _spacing(pixels: Tensor, window: Window) -> float:
    """The side of the square that each point has to itself, in the part of the picture that the lidar covers."""
    tile = window.width / 24
    tiles = (pixels / tile).long()
    counts = torch.bincount(tiles[:, 1] * 25 + tiles[:, 0])
    return min(max(tile / math.sqrt(counts[counts > 0].median()), 1.0), tile / 2)


@njit(cache=True, nogil=True, fastmath=True)
def _share_out(
    image: NDArray[np.uint8],
    pixels: NDArray[np.float32],
    handicaps: NDArray[np.float32],
    spacing: float,
    owners: NDArray[np.int32],
) -> None:
    """Give each pixel to the point that is nearest in place and colour, so that depth follows the picture's edges."""
    height, width = owners.shape
    tones = (np.sqrt(np.arange(256) / 255) / COLOR_STEP).astype(np.float32)
    guide = tones[image.ravel()].reshape(image.shape)
    costs = np.full((height, width), 1e9, np.float32)
    reach, scale = int(REACH * spacing + 0.5), np.float32(1 / spacing**2)
    most, limit = np.float32(MOST_FOR_COLOR), np.float32(REACH**2 + MOST_FOR_COLOR / 2)
    for point in range(len(pixels)):
        x, y = int(pixels[point, 0]), int(pixels[point, 1])
        first, last = max(x - reach, 0), min(x + reach + 1, width)
        red, green, blue = guide[0, y, x], guide[1, y, x], guide[2, y, x]
        for row in range(max(y - reach, 0), min(y + reach + 1, height)):
            reds, greens, blues = guide[0, row, first:last], guide[1, row, first:last], guide[2, row, first:last]
            best, owner = costs[row, first:last], owners[row, first:last]
            for step in range(last - first):
                unlike = (reds[step] - red) ** 2 + (greens[step] - green) ** 2 + (blues[step] - blue) ** 2
                cost = np.float32((first + step - x) ** 2 + (row - y) ** 2) * scale + min(unlike / np.float32(3), most)
                if cost < limit and cost + handicaps[point] < best[step]:
                    best[step], owner[step] = cost + handicaps[point], point
