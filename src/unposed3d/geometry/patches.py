"""Tidying regions whose labels are ragged."""

from __future__ import annotations

import torch
from scipy import ndimage
from scipy.spatial import ConvexHull
from torch import Tensor


def largest_patch(region: Tensor) -> Tensor:
    """The largest connected part of a bool `region` [H, W], which must not be empty."""
    patches = torch.from_numpy(ndimage.label(region)[0])
    return patches == patches[region].mode().values


def beyond_outline(places: Tensor, points: Tensor) -> Tensor:
    """How far `places` [..., 2] lie past the sides of the convex outline of `points` [N, 2]; negative inside."""
    sides = torch.from_numpy(ConvexHull(points, qhull_options="QJ").equations).float()
    return (places @ sides[:, :2].T + sides[:, 2]).amax(-1)
