"""The kinds of light vehicle, and telling them apart by their shapes."""

from __future__ import annotations

from enum import StrEnum, auto

from unposed3d.body import Shape, grid

LOWEST_PICKUP, LOWEST_VAN, TALLEST_CAR = 1.55, 1.7, 2.0  # metres
# A place along the roofline, as a share of the length from the nose, and a share of the height.
BED = (0.78, 0.87)  # a pickup is lower than this, where any other tall car still has a roof
WINDSCREEN = (0.25, 0.74)  # a van is higher than this, where any other tall car still has a bonnet


class Category(StrEnum):
    CAR = auto()
    VAN = auto()
    PICKUP = auto()


def category_of(shape: Shape) -> Category:
    x, _, z = grid.resample(shape.shell, 48, 144).flatten(0, 1).T
    from_nose, height = (x.max() - x) / (x.max() - x.min()), float(z.max())

    def rises_above(place: float, level: float) -> bool:
        return bool(((from_nose - place).abs() < 0.01).logical_and(z > level * height).any())

    if height >= LOWEST_PICKUP and not rises_above(*BED):
        return Category.PICKUP
    is_van = height > TALLEST_CAR or (height >= LOWEST_VAN and rises_above(*WINDSCREEN))
    return Category.VAN if is_van else Category.CAR
