"""Where a car is to stand, or to drive."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import PchipInterpolator
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike
from unposed3d.scene.world.frames import FARTHEST, MAX_COORDINATE

STANDSTILL = 1e-4  # metres a frame
SHARPEST_STEER = math.radians(35)


@dataclass(frozen=True)
class Placement:
    """A car with either a `position` or a `track`. Headings are degrees from the world's x axis towards its y axis."""

    vehicle: Vehicle | PathLike
    position: Sequence[float] | None = None  # x, y on the ground; or x, y, z in the scene's own coordinates
    heading: float = 0.0  # also of a track that never moves
    track: Sequence[Sequence[float]] | None = None  # rows of frame, x, y; or all with a heading too

    def __post_init__(self) -> None:
        if (self.position is None) == (self.track is None):
            raise InputError("a car needs either a position or a track")
        _checked(self.heading, lambda shape: shape == (), "a heading is a number of degrees")
        if self.position is not None:
            _checked(self.position, lambda shape: shape in ((2,), (3,)), "a position is x and y, or x, y and z")
        else:
            problem = "a track has two or more rows, all of frame, x and y, or all with a heading too"
            rows = _checked(self.track, lambda shape: shape[1:] in ((3,), (4,)) and shape[0] > 1, problem)
            if (np.diff(rows[:, 0]) <= 0).any():
                raise InputError("a track's frame numbers must rise")


def _checked(values: ArrayLike | None, fits: Callable[[tuple[int, ...]], bool], problem: str) -> NDArray[np.float64]:
    try:
        array = np.array(values, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(problem) from error
    if not fits(array.shape):
        raise InputError(problem)
    if not (abs(array) <= MAX_COORDINATE * 5).all():
        raise InputError(
            f"{problem}; each must be finite, and at most {MAX_COORDINATE * 5:,} (metres, not millimetres)"
        )
    return array


def check_within_sight(number: int, places: Tensor, eyes: Tensor) -> None:
    """Raise InputError if a car, at `places` [T, 3], never comes near enough to the cameras at `eyes` to be drawn."""
    if (nearest := float((places - eyes).norm(dim=-1).min())) > FARTHEST:
        raise InputError(
            f"car {number} is never within {nearest:,.0f} m of the camera; give positions in metres, not millimetres"
        )


@dataclass(frozen=True, eq=False)
class Course:
    """A car's state in each frame that it is in."""

    frames: range
    places: NDArray[np.float64]  # [T, 2]
    headings: NDArray[np.float64]  # [T], radians
    driven: NDArray[np.float64]  # [T], metres; reversing takes them back
    curvatures: NDArray[np.float64]  # [T], radians a metre, to the left

    @staticmethod
    def standing(place: Sequence[float], heading: float, frames: int) -> Course:
        still = np.zeros(frames)
        return Course(
            range(frames), np.tile(np.array(place, float), (frames, 1)), still + math.radians(heading), still, still
        )

    @staticmethod
    def along(track: ArrayLike, heading: float, frames: int) -> Course:
        """Smoothly through the track's rows without overshooting them, from its first frame to its last."""
        rows = np.array(track, float)
        span = range(max(math.ceil(rows[0, 0]), 0), min(math.floor(rows[-1, 0]) + 1, frames))
        if not span:
            raise InputError(f"a track from frame {rows[0, 0]:g} to {rows[-1, 0]:g} misses frames 0 to {frames - 1}")
        times, path = np.array(span, float), PchipInterpolator(rows[:, 0], rows[:, 1:3])
        velocity = path(times, 1)
        moving = np.hypot(*velocity.T) > STANDSTILL
        if rows.shape[1] == 4:
            headings = PchipInterpolator(rows[:, 0], np.unwrap(np.radians(rows[:, 3])))(times)
        elif moving.any():
            headings = np.interp(times, times[moving], np.unwrap(np.arctan2(*velocity[moving].T[::-1])))
        else:
            headings = np.full(len(times), math.radians(heading))
        places = path(times)
        steps = (np.diff(places, axis=0) * np.stack([np.cos(headings), np.sin(headings)], -1)[1:]).sum(-1)
        rolling = abs(steps) > STANDSTILL
        turns = np.diff(headings)[rolling] / steps[rolling]
        curvatures = np.interp(times, times[1:][rolling] - 0.5, turns) if rolling.any() else np.zeros(len(times))
        return Course(span, places, headings, np.concatenate([[0], steps.cumsum()]), curvatures)

    def steer(self, step: int, wheelbase: float) -> float:
        return float(np.clip(math.atan(wheelbase * self.curvatures[step]), -SHARPEST_STEER, SHARPEST_STEER))
