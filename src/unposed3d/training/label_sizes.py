"""A data set's boxes have a habit: KITTI's hug the lidar's points, and are smaller than its cars.

Its distances are true, though, and at that distance a photo's outline gives the car's real size.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from unposed3d.datasets.prepared import PreparedSet
from unposed3d.reconstruction.shape.camera_corrections import pivot_in
from unposed3d.training.painter.cars import FittedSets

MOST_CARS = 300
PRIOR_CARS = 5  # cars' worth of belief that the labels are true


def _log_ratios(cars: PreparedSet, fitted: FittedSets) -> Iterator[Tensor]:
    for index in range(0, len(cars), math.ceil(len(cars) / MOST_CARS)):
        if (car := cars[index]).posed and car.size is not None and fitted.will_do(car):
            shape, photos, _ = fitted.fit(car)
            labelled, found = (pivot_in(each.load().camera).norm() for each in (photos[-1].photo, photos[-1]))
            yield (shape.size * labelled / found / car.size).log()


def size_factor(cars: PreparedSet, fitted: FittedSets) -> Tensor:
    """How much longer, wider and taller [3] the set's cars are than their labels. Without poses, 1."""
    ratios = list(_log_ratios(cars, fitted))
    if not ratios:
        return torch.ones(3)
    return (torch.stack(ratios).median(0).values * len(ratios) / (len(ratios) + PRIOR_CARS)).exp()
