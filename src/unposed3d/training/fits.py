"""Each training car, fitted once to all of its views."""

from __future__ import annotations

from unposed3d.body import Surface
from unposed3d.fitting.evidence import fuse, stack, unproject
from unposed3d.fitting.survey import survey
from unposed3d.training.cache import KnownCar, Record


def fit_car(car: KnownCar) -> Record:
    views = [frame.load() for frame in car.frames]
    shape = survey(views, car.size)
    surface = Surface.of(shape)
    seen = fuse(stack([unproject(surface, view) for view in views]))
    return {"shape": shape.vector, "colors": seen.colors.half(), "quality": seen.quality.half()}
