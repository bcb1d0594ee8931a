"""Finds the parts of a mask that could be an open door, bonnet or tailgate."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull

from unposed3d.geometry.views import View

BODY_RADII = (0.6, 0.8)  # of the largest disc in the mask; what no such disc reaches is thinner than the body
LEAST_AREA = 0.04  # of the mask: for a part, and for the hollow that it makes in the outline


def without_protrusions(view: View) -> Iterator[View]:
    """The view with each large, thin part of its mask marked as hiding the car, and then with all of them."""
    solid = (view.mask > 0.5).numpy()
    depth, least = ndimage.distance_transform_edt(np.pad(solid, 1))[1:-1, 1:-1], LEAST_AREA * solid.sum()
    for radius in depth.max() * np.array(BODY_RADII):
        labels = ndimage.label(solid & (ndimage.distance_transform_edt(depth < radius) > radius + 2))[0]
        large = (labels == label for label in (np.bincount(labels.ravel())[1:] >= least).nonzero()[0] + 1)
        parts = [part for part in large if _hollow_area(solid) - _hollow_area(solid & ~part) >= least]
        for part in [*parts, np.any(parts, 0)] if len(parts) > 1 else parts:
            cover = torch.from_numpy(ndimage.binary_dilation(part, iterations=2)).float()
            yield replace(view, mask=view.mask * (1 - cover), hidden=view.hidden.maximum(cover))


def _hollow_area(solid: NDArray[np.bool_]) -> float:
    edge = np.argwhere(solid & ~ndimage.binary_erosion(solid))
    return float(ConvexHull(edge, qhull_options="QJ").volume - solid.sum())
