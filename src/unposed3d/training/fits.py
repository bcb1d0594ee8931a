"""Each training car, fitted once to all of its views."""

from __future__ import annotations

from unposed3d.body import Surface
from unposed3d.reconstruction.appearance.evidence import fuse, stack, unproject
from unposed3d.reconstruction.shape.posed_fit import fit_posed_views
from unposed3d.training.cache import KnownCar, Record


def fit_car(car: KnownCar) -> Record:
    views = [frame.load() for frame in car.frames]
    shape = fit_posed_views(views, car.size)
    surface = Surface.of(shape)
    seen = fuse(stack([unproject(surface, view) for view in views]))
    return {"shape": shape.vector, "colors": seen.colors.half(), "quality": seen.quality.half()}
