"""The road ahead of a recording car, from one lidar frame whose world has x forward."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from unposed3d.scene.measuring import outlines
from unposed3d.scene.measuring.daylight import GREENEST, greenness
from unposed3d.scene.measuring.ground import Ground, lowest_points
from unposed3d.scene.world.frames import Frame

START, END, SIDE = 5.0, 50.0, 12.0  # metres ahead and to each side that are searched
BIN = 0.25  # metres across the road
SHORTEST_SLICE, SLICE_GROWTH = 2.0, 1 / 170  # a slice x metres away is this × x² long, as the lidar's rings spread
SLOPES = torch.linspace(-0.4, 0.4, 33)  # of the road at the camera
BENDS = torch.linspace(-0.012, 0.012, 25)  # half its curvature
USUAL_SLOPE, USUAL_BEND, USUAL_SKEW = 0.08, 0.004, 0.12  # the last: of a vehicle's heading from the road's, radians
PAINT_WIDTH, PAINT_CONTRAST = 0.35, 1.25  # a line is narrower than these metres, and this much brighter than the road
SHORTEST_LINE = 8  # points; fewer line up by chance
KERB, KERB_BINS = 0.06, 4  # a step of these metres within so many bins, which is steeper than any camber
ROUGH = 0.1  # metres of spread within one
OBSTACLE = (0.3, 2.2)  # metres over the ground
WIDEST_GAP = 2.0  # metres across without a point, after which the road isn't known to go on
NARROWEST = 2.2  # metres


@dataclass(frozen=True, eq=False)
class Road:
    """The recording car's lane runs along y = slope x + bend x². Offsets are metres to the left of that."""

    slope: float
    bend: float
    stations: NDArray[np.float64]  # x of each slice in which road was found
    edges: NDArray[np.float64]  # [slices, 2], the offsets of its right and left edge

    def middle(self, x: float) -> float:
        return (self.slope + self.bend * x) * x

    def heading(self, x: float) -> float:
        """Degrees."""
        return math.degrees(math.atan(self.slope + 2 * self.bend * x))

    def edges_at(self, x: float) -> tuple[float, float]:
        right, left = (float(np.interp(x, self.stations, edge)) for edge in self.edges.T)
        return right, left


def find_road(frame: Frame, ground: Ground) -> Road | None:
    """The smooth, unplanted strip that the camera is on, out to its kerbs."""
    indices, pixels = frame.in_picture(frame.points)
    points, green = frame.points[indices], greenness(frame.colors_at(pixels))
    slope, bend = _course(frame, ground, points)
    for thing in frame.objects:  # traffic stands on the road, and doesn't end it
        unlabelled = ~outlines.holds(thing, points)
        points, green = points[unlabelled], green[unlabelled]

    bounds = [START]
    while bounds[-1] < END:
        bounds.append(bounds[-1] + max(SHORTEST_SLICE, SLICE_GROWTH * bounds[-1] ** 2))
    middles = (torch.tensor(bounds[1:]) + torch.tensor(bounds[:-1])) / 2
    places = torch.stack([middles, (slope + bend * middles) * middles], -1)
    offsets = points[:, 1] - (slope + bend * points[:, 0]) * points[:, 0]
    stations, edges = [], [(-NARROWEST / 2, NARROWEST / 2)]
    for number, (place, plane) in enumerate(zip(places, ground.planes(places), strict=True)):
        heights = points[:, 2] - plane[0] - (points[:, :2] - place) @ plane[1:]
        inside = (points[:, 0] >= bounds[number]) & (points[:, 0] < bounds[number + 1])
        inside &= (offsets.abs() < SIDE) & (heights < OBSTACLE[1])
        strips = _strips(*(values[inside].numpy() for values in (offsets, heights, green)))
        shared = [min(left, edges[-1][1]) - max(right, edges[-1][0]) for right, left in strips]
        if shared and max(shared) > NARROWEST / 2:
            stations.append(float(place[0]))
            edges.append(strips[int(np.argmax(shared))])
    if len(stations) < 2:
        return None
    # A kerb that one slice misses is still there.
    found = np.array(edges[1:])
    usual = ndimage.median_filter(found, (5, 1), mode="nearest")
    return Road(
        slope, bend, np.array(stations), np.stack([np.maximum(found, usual)[:, 0], np.minimum(found, usual)[:, 1]], 1)
    )


def _course(frame: Frame, ground: Ground, points: Tensor) -> tuple[float, float]:
    """The curve along which road paint, kerbs, walls and vehicles line up best."""
    points = points[(points[:, 0] < END) & (points[:, 1].abs() < 2 * SIDE)]
    heights = points[:, 2] - ground.rough_height(points[:, :2])
    paved = points[heights.abs() < OBSTACLE[0]]
    right, here, left = (
        _brightness(frame, paved + torch.tensor([0, side, 0])) for side in (-PAINT_WIDTH, 0, PAINT_WIDTH)
    )
    painted = paved[here > PAINT_CONTRAST * torch.maximum(right, left) + 0.05]
    standing = _upright(points[heights < OBSTACLE[1]], heights[heights < OBSTACLE[1]])

    slopes, bends = torch.cartesian_prod(SLOPES, BENDS).T
    score = 2 * _alignment(painted, slopes, bends) + _alignment(standing, slopes, bends)
    score -= 0.2 * ((slopes / USUAL_SLOPE).square().log1p() + (bends / USUAL_BEND).square().log1p())
    for box in filter(outlines.is_vehicle, (thing.box for thing in frame.objects)):
        if 0 < box.position[0] < END:
            skew = (slopes + 2 * bends * box.position[0]).atan() - math.radians(box.heading)
            score += 0.3 * (-(skew.sin() / USUAL_SKEW).square() / 2).exp()
    return float(slopes[score.argmax()]), float(bends[score.argmax()])


def _upright(points: Tensor, heights: Tensor) -> Tensor:
    """The points on kerbs, walls and whatever else isn't flat."""
    columns, rows = (points[:, :2] / torch.tensor([SHORTEST_SLICE, BIN])).floor().long().T
    cells = ((columns << 16) + rows).unique(return_inverse=True)[1]
    low, high = (heights.scatter_reduce(0, cells, heights, way, include_self=False)[cells] for way in ("amin", "amax"))
    return points[high - low > 1.5 * KERB]


def _brightness(frame: Frame, points: Tensor) -> Tensor:
    return frame.colors_at(frame.pixels_of(points)[0].clamp_min(0).minimum(torch.tensor(frame.window[2:]) - 1)).mean(-1)


def _alignment(points: Tensor, slopes: Tensor, bends: Tensor) -> Tensor:
    """How sharply the points pile up into lines that run beside each curve, as a logarithm."""
    x, y, _ = points[lowest_points(points, BIN)].T
    count = round(2 * SIDE / BIN)
    bins = ((y - (slopes[:, None] + bends[:, None] * x) * x + SIDE) / BIN + 1).clamp(0, count + 1).long()
    piles = torch.zeros(len(slopes), count + 2).scatter_add_(1, bins, torch.ones(bins.shape))[:, 1:-1].numpy()
    lines = (ndimage.gaussian_filter1d(piles, 0.7) - ndimage.gaussian_filter1d(piles, 5)).clip(0)
    return torch.from_numpy(np.log(np.square(lines).sum(1) + SHORTEST_LINE**2))


def _strips(
    offsets: NDArray[np.float32], heights: NDArray[np.float32], green: NDArray[np.float32]
) -> list[tuple[float, float]]:
    """The right and left ends of each run of paved, even bins in one slice of the road."""
    bins = np.floor(offsets / BIN).astype(int)
    strips: list[list[tuple[float, float]]] = [[]]
    for number in np.unique(bins):
        here = heights[bins == number]
        low, level, high = np.quantile(here, [0.1, 0.5, 0.9])
        offset, run = (number + 0.5) * BIN, strips[-1]
        is_even = high - low < ROUGH and abs(level) < OBSTACLE[0] and (here > OBSTACLE[0]).sum() < 2
        if not (is_even and np.median(green[bins == number]) < GREENEST):
            strips.append([])
        elif run and (
            offset - run[-1][0] > WIDEST_GAP or any(abs(level - before) > KERB for _, before in run[-KERB_BINS:])
        ):
            strips.append([(offset, level)])
        else:
            run.append((offset, level))
    ends = [(run[0][0] - BIN / 2, run[-1][0] + BIN / 2) for run in strips if run]
    return [(right, left) for right, left in ends if left - right >= NARROWEST]
