"""A convex hull small enough for a physics engine."""

from __future__ import annotations

import numpy as np
import torch
from scipy.spatial import ConvexHull, HalfspaceIntersection
from torch import Tensor

from unposed3d.meshing.triangles import Triangles

PLANES = 60  # which make at most 116 vertices and 228 triangles
PRECISION = 4  # decimals of a metre, within which corners count as one


def collision_hull(points: Tensor) -> Triangles:
    """A convex solid around `points` [N, 3]: their box, with whichever corner sticks out most cut off in turn."""
    cloud = points.double().numpy()
    exact = ConvexHull(cloud)
    inside = cloud[exact.vertices].mean(0)
    planes = [*np.c_[np.eye(3), -cloud.max(0)], *np.c_[-np.eye(3), cloud.min(0)]]
    while True:
        corners = HalfspaceIntersection(np.array(planes), inside).intersections
        if len(planes) == PLANES:
            break
        overshoot = np.c_[corners, np.ones(len(corners))] @ exact.equations.T
        planes.append(exact.equations[overshoot.max(0).argmax()])

    hull = ConvexHull(corners.round(PRECISION))
    used, faces = np.unique(hull.simplices, return_inverse=True)
    a, b, c = hull.points[hull.simplices.T]
    inverted = (np.cross(b - a, c - a) * hull.equations[:, :3]).sum(1) < 0
    faces[inverted] = faces[inverted, ::-1]
    return Triangles.smooth(torch.tensor(hull.points[used]).float(), torch.tensor(faces), torch.zeros(len(used), 2))
