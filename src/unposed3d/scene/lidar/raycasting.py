"""Where rays from one point first meet a mesh."""

from __future__ import annotations

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor


def cast_rays(origin: Tensor, rays: Tensor, vertices: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    """The distance [R] along each unit ray, infinite for a miss, and the face that it hits.

    The mesh lies around the z axis, and `origin` to one side of it. Faces are seen only from outside.
    """
    axes = torch.stack([-origin[:2], origin[:2].flip(0) * torch.tensor([1, -1])], 1)
    offsets = vertices - origin
    bearings, corner_bearings = (torch.atan2(*(points[:, :2] @ axes).T.flip(0)) for points in (rays, offsets))
    bearings, order = bearings.sort()
    first, last = (torch.searchsorted(bearings, end) for end in corner_bearings[faces].aminmax(dim=1))
    distances, hits = torch.full((len(rays),), torch.inf), torch.zeros(len(rays), dtype=torch.long)
    a, b, c = offsets.double()[faces].unbind(1)
    sides = torch.stack([torch.linalg.cross(*pair) for pair in ((b, a), (c, b), (a, c))], 1)
    volumes = (sides[:, 0] * c).sum(-1)
    arguments = (sides, volumes, first, last, rays[order].double(), distances, hits)
    _nearest_faces(*(tensor.contiguous().numpy() for tensor in arguments))
    unsorted = order.argsort()
    return distances[unsorted], hits[unsorted]


@njit(cache=True, nogil=True)
def _nearest_faces(
    sides: NDArray[np.float64],
    volumes: NDArray[np.float64],
    first: NDArray[np.int64],
    last: NDArray[np.int64],
    rays: NDArray[np.float64],
    distances: NDArray[np.float32],
    hits: NDArray[np.int64],
) -> None:
    """A ray meets a face if it passes inside the three planes through the origin and the face's edges."""
    for face in range(len(volumes)):
        if volumes[face] <= 0:
            continue
        for ray in range(first[face], last[face]):
            total = 0.0
            for side in range(3):
                plane = sides[face, side]
                inside = plane[0] * rays[ray, 0] + plane[1] * rays[ray, 1] + plane[2] * rays[ray, 2]
                if inside < 0:
                    break
                total += inside
            else:
                if volumes[face] < total * distances[ray]:
                    distances[ray], hits[ray] = volumes[face] / total, face
