"""How close an asset's surface lies to a fit of all of its car's posed views."""

from __future__ import annotations

import torch
from scipy.spatial import KDTree
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.body import Shape, Surface, grid

F_SCORE_METRES = 0.05
SAMPLES = 30_000


def surface_points(shape: Shape) -> Tensor:
    """Points [SAMPLES, 3] spread evenly by area over the shell, wheel faces and mirrors."""
    surface = Surface.of(shape)
    area = torch.linalg.cross(surface.across, surface.down).norm(dim=-1) * surface.exists
    total = area.flatten().double().cumsum(0)
    chosen = torch.searchsorted(total, (torch.arange(SAMPLES // 2) + 0.5) * total[-1] / (SAMPLES // 2))
    return grid.both_sides(surface.points.flatten(0, 1)[chosen]).flatten(0, 1)


def compare_surfaces(vehicle: Vehicle, reference: Shape) -> dict[str, float]:
    ours = surface_points(vehicle.body.shape) if vehicle.body else vehicle.splats.means
    theirs = surface_points(reference)
    distances = [KDTree(to.numpy()).query(start.numpy())[0] for start, to in ((ours, theirs), (theirs, ours))]
    precision, recall = (float((distance < F_SCORE_METRES).mean()) for distance in distances)
    return {
        "chamfer": float(distances[0].mean() + distances[1].mean()) / 2,
        "f_score": 2 * precision * recall / max(precision + recall, 1e-9),
    }
