"""The rays that a lidar fired, worked out from the points that came back."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

LARGEST_STEP = math.radians(1.0)  # between neighbours in a ring, sideways and upwards
LARGEST_GAP = math.radians(60)
IN_RING_ORDER = 0.8  # the share of points that follow their neighbour, in a sweep that is stored ring by ring
SHORT_GAP = math.radians(3)
MOST_MISSED = 3  # rays for each point


@dataclass(frozen=True, eq=False)
class Beams:
    """In the order of firing, and in the sensor's axes."""

    rows: Tensor  # [B], the point that each gave, or else the last point before it
    directions: Tensor  # [B, 3]
    free: Tensor  # [B], metres for which nothing is in its way
    returned: Tensor  # [B], bool

    @staticmethod
    def of(points: Tensor) -> Beams:
        """With the rays that met only sky or distant road, if the points' order shows the gaps that they left."""
        points = points.nan_to_num(0, 0, 0)
        ranges = points.norm(dim=-1)
        azimuths, elevations = torch.atan2(points[:, 1], points[:, 0]), (points[:, 2] / ranges.clamp_min(1e-6)).asin()
        turns = (azimuths.roll(-1) - azimuths + math.pi) % math.tau - math.pi
        rises, step = elevations.roll(-1) - elevations, turns.median()
        shorter = torch.minimum(ranges, ranges.roll(-1))
        onwards = (turns * step > 0) & (rises.abs() < LARGEST_STEP) & (shorter > 0)
        counts = (turns / step).round().where(onwards & (turns.abs() < LARGEST_GAP), 1).clamp(1, len(points)).long()
        is_in_rings = (onwards & (turns.abs() < LARGEST_STEP)).float().mean() > IN_RING_ORDER
        if not (is_in_rings and counts.sum() < (1 + MOST_MISSED) * len(points)):
            counts = torch.ones_like(counts)

        rows = torch.repeat_interleave(counts)
        shares = (torch.arange(len(rows)) - (counts.cumsum(0) - counts)[rows]) / counts[rows]
        azimuth, elevation = azimuths[rows] + shares * turns[rows], elevations[rows] + shares * rises[rows]
        directions = torch.stack([azimuth.cos(), azimuth.sin(), elevation.tan()], -1)
        # A short gap is more likely a dark patch of the thing on either side than a hole through it.
        beyond = torch.maximum(ranges, ranges.roll(-1)).where(turns.abs() < SHORT_GAP, math.inf)
        return Beams(rows, F.normalize(directions), torch.where(shares == 0, ranges[rows], beyond[rows]), shares == 0)
