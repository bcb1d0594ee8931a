"""A light, untextured surface for lidar and collisions."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from scipy.spatial import KDTree
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.body.parts import Part
from unposed3d.meshing.hull import collision_hull
from unposed3d.meshing.solids import COARSE, body_solid, wheel_solids
from unposed3d.meshing.triangles import Triangles, first_twins

SOLID_OPACITY = 0.5


@dataclass(frozen=True, eq=False)
class ClosedSurface:
    vertices: Tensor  # [V, 3], in the vehicle frame
    faces: Tensor  # [F, 3], anticlockwise from outside
    parts: Tensor  # [F], uint8: a body.parts.Part


def closed_surface(vehicle: Vehicle) -> ClosedSurface:
    """The body and four wheels, in about 7,000 triangles. A vehicle without a body gets a convex hull, all paint."""
    if vehicle.body is None:
        high = torch.tensor([vehicle.length / 2, vehicle.width / 2, vehicle.height])
        solid = vehicle.splats.means[vehicle.splats.opacities >= SOLID_OPACITY * vehicle.splats.opacities.max()]
        hull = collision_hull(solid.clamp(high * torch.tensor([-1, -1, 0]), high))
        return ClosedSurface(hull.vertices, hull.faces, torch.full((len(hull.faces),), Part.PAINT).byte())
    body = body_solid(vehicle.body.shape, COARSE)
    whole = Triangles.joined([body, *wheel_solids(vehicle.body.shape, COARSE)])
    labelled = (vehicle.body.parts != Part.WHEEL).nonzero()[:, 0]
    nearest = KDTree(vehicle.splats.means[labelled], balanced_tree=False, compact_nodes=False).query(
        body.vertices[body.faces].mean(1)
    )[1]
    parts = torch.full((len(whole.faces),), Part.WHEEL).byte()
    parts[: len(body.faces)] = vehicle.body.parts[labelled[nearest]]
    kept, faces = first_twins(whole.vertices)[whole.faces].unique(return_inverse=True)
    return ClosedSurface(whole.vertices[kept], faces, parts)
