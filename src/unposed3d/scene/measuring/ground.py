"""The height and slope of the ground, from measured points."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry import rigid_matrix
from unposed3d.scene.world.frames import Frame

CELL = 0.5  # metres
REACH, NEARBY = 120.0, 25.0  # metres from the camera: all that is used, and what the first plane is fitted to
TRIALS, TRIAL_SAMPLES, FEWEST_CELLS = 192, 1024, 12
SPLAT_SAMPLES, FAINTEST_SPLAT = 200_000, 0.2
STEEPEST = 0.3
ON_PLANE, UNDER_PLANE = 0.1, 0.3  # metres
# From coarse to fine: the radius of a local fit and the height beyond which a point isn't ground, in metres.
SCALES = ((12.0, 0.3), (12.0, 0.2), (6.0, 0.15), (3.0, 0.1), (1.5, 0.06), (1.5, 0.05))
MEMORY = (0.2, 1.0, 1.0)  # how many samples' worth of trust the coarser fit's height and slopes keep


def lowest_points(points: Tensor, cell: float) -> Tensor:
    """The index of one point from each cell: that at its lower quartile, below which strays may lie."""
    cells = (points[:, :2] / cell).floor().long().numpy()
    keys = (cells[:, 0] << 24) + cells[:, 1]
    order = np.lexsort((points[:, 2].numpy(), keys))
    _, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    return torch.from_numpy(order[starts + counts // 4])


@dataclass(frozen=True, eq=False)
class Ground:
    """A plane, bent towards the samples that lie near it."""

    anchor: Tensor = field(default_factory=lambda: torch.zeros(3))  # a point of the plane
    slope: Tensor = field(default_factory=lambda: torch.zeros(2))  # its rise along x and y
    samples: Tensor = field(default_factory=lambda: torch.empty(0, 3), repr=False)

    @staticmethod
    def level(height: float) -> Ground:
        return Ground(torch.tensor([0.0, 0, height]))

    @staticmethod
    def under(eye: Tensor, points: Tensor) -> Ground | None:
        """The ground among `points` [N, 3] that were seen from `eye`, or None if none is level enough."""
        points = points[(points[:, :2] - eye[:2]).norm(dim=-1) < REACH]
        samples = points[lowest_points(points, CELL)]
        offsets = samples - eye
        nearby = offsets[(offsets[:, :2].norm(dim=-1) < NEARBY) & (offsets[:, 2] < 0)]
        if len(nearby) < FEWEST_CELLS:
            return None
        nearby = nearby[:: len(nearby) // TRIAL_SAMPLES + 1]
        terms = F.pad(nearby[:, :2], (1, 0), value=1)
        triples = torch.randint(len(nearby), (TRIALS, 3), generator=torch.Generator().manual_seed(0))
        planes = torch.linalg.solve_ex(terms[triples], nearby[triples, 2])[0]
        planes = planes[(planes[:, 1:].norm(dim=-1) < STEEPEST) & (planes[:, 0] < 0)]
        if not len(planes):
            return None
        heights = nearby[:, 2] - planes @ terms.T
        on_plane = heights.abs() < ON_PLANE
        best = on_plane[(on_plane.sum(1) - (heights < -UNDER_PLANE).sum(1)).argmax()]
        plane = torch.linalg.lstsq(terms[best], nearby[best, 2:], driver="gelsd").solution[:, 0]
        return Ground(eye + F.pad(plane[:1], (2, 0)), plane[1:], samples)

    def rough_height(self, places: Tensor) -> Tensor:
        """The plane's z at (x, y) `places` [..., 2]."""
        return self.anchor[2] + (places - self.anchor[:2]) @ self.slope

    def planes(self, places: Tensor) -> Tensor:
        """The ground's z and its rise along x and y [Q, 3] at `places` [Q, 2]."""
        planes = torch.cat([self.rough_height(places)[:, None], self.slope.expand(len(places), 2)], 1)
        offsets = self.samples[:, :2] - places[:, None]
        terms, squares = F.pad(offsets, (1, 0), value=1), offsets.square().sum(-1)
        for radius, tolerance in SCALES:
            heights = self.samples[:, 2] - (terms @ planes[..., None])[..., 0]
            # Things stand on the ground, so a point above it is doubted more than one below.
            doubt = torch.where(heights > 0, heights, heights / 2) / tolerance
            weights = (-squares / (2 * radius**2)).clamp_min(-30).exp() / (1 + doubt.square()) ** 3
            weighted = (terms * weights[..., None]).mT
            memory = torch.diag(torch.tensor(MEMORY) * torch.tensor([1, radius, radius]) ** 2)
            planes = planes + torch.linalg.solve(weighted @ terms + memory, weighted @ heights[..., None])[..., 0]
        return planes


def standing_pose(place: Tensor, heading: Tensor, plane: Tensor) -> Tensor:
    """[..., 4, 4], from the vehicle frame to the world, of a car on one of `Ground.planes`. Headings are radians."""
    along = torch.stack([heading.cos(), heading.sin()], -1)
    forward = F.normalize(torch.cat([along, (along * plane[..., 1:]).sum(-1, keepdim=True)], -1), dim=-1)
    up = F.normalize(F.pad(-plane[..., 1:], (0, 1), value=1), dim=-1)
    rotation = torch.stack([forward, torch.linalg.cross(up, forward), up], -1)
    return rigid_matrix(rotation, torch.cat([place, plane[..., :1]], -1))


def ground_of(frame: Frame) -> Ground | None:
    """By the frame's points. Without any it is the plane z = 0, bent towards the feet of labelled objects."""
    if frame.splats is not None:
        some = slice(None, None, len(frame.splats) // SPLAT_SAMPLES + 1)
        return Ground.under(frame.eye, frame.splats.means[some][frame.splats.opacities[some] > FAINTEST_SPLAT])
    if frame.sweep or frame.depth is not None:
        return Ground.under(frame.eye, frame.points)
    return Ground(samples=torch.cat([torch.empty(0, 3), *(thing.box.corners[:4] for thing in frame.objects)]))
