"""How close an asset's size and surface are to its car's."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from scipy.spatial import KDTree
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.body import Shape, Surface, grid
from unposed3d.evaluation.results import Scores

F_SCORE_METRES = 0.05
SAMPLES = 30_000
SIZE_FIGURES = {side: (f"{side.capitalize()} error", ".1%") for side in ("length", "width", "height")}


def surface_points(shape: Shape) -> Tensor:
    """Points [SAMPLES, 3] spread evenly by area over the shell, wheel faces and mirrors."""
    surface = Surface.of(shape)
    area = torch.linalg.cross(surface.across, surface.down).norm(dim=-1) * surface.exists
    total = area.flatten().double().cumsum(0)
    chosen = torch.searchsorted(total, (torch.arange(SAMPLES // 2) + 0.5) * total[-1] / (SAMPLES // 2))
    return grid.both_sides(surface.points.flatten(0, 1)[chosen]).flatten(0, 1)


def asset_points(vehicle: Vehicle) -> Tensor:
    return surface_points(vehicle.body.shape) if vehicle.body else vehicle.splats.means


def compare_surfaces(vehicle: Vehicle, reference: Shape) -> Scores:
    return compare_points(asset_points(vehicle), surface_points(reference))


def compare_points(ours: Tensor, theirs: Tensor) -> Scores:
    distances = [KDTree(to.numpy()).query(start.numpy())[0] for start, to in ((ours, theirs), (theirs, ours))]
    precision, recall = (float((distance < F_SCORE_METRES).mean()) for distance in distances)
    return {
        "chamfer": float(distances[0].mean() + distances[1].mean()) / 2,
        "f_score": 2 * precision * recall / max(precision + recall, 1e-9),
    }


def size_errors(estimate: Sequence[float], size: Tensor) -> Scores:
    return dict(zip(SIZE_FIGURES, (torch.tensor(estimate) / size - 1).abs().tolist(), strict=True))


def size_of(vehicle: Vehicle) -> tuple[float, float, float]:
    return vehicle.length, vehicle.width, vehicle.height
