"""Putting a library's cars on the free road of one frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from unposed3d.asset import Vehicle
from unposed3d.runtime.errors import InputError
from unposed3d.scene.augmenting.traffic import Side, choose_places
from unposed3d.scene.harmonizing import Teacher
from unposed3d.scene.inserting import Insertion, insert
from unposed3d.scene.world.frames import Frame
from unposed3d.scene.world.scene import Scene

MAX_CARS = 32  # a frame

load_asset = lru_cache(maxsize=16)(Vehicle.load)


@dataclass(frozen=True)
class Filling:
    """How frames are filled. A frame's cars depend only on these, the library and its name."""

    seed: int = 0
    cars: int = 3  # the most in a frame
    traffic: Side = "right"
    harmonize: bool = True
    gloss: bool = True
    segment: bool = True

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InputError(f"the seed must be 0 or more, not {self.seed}")
        if not 1 <= self.cars <= MAX_CARS:
            raise InputError(f"a frame takes 1 to {MAX_CARS} cars, not {self.cars}")
        if self.traffic not in ("right", "left"):
            raise InputError(f"traffic keeps to the right or the left, not {self.traffic!r}")

    def fill(
        self, frame: Frame, assets: Sequence[Path], teacher: Teacher | None = None
    ) -> tuple[Insertion, list[Path]]:
        """The frame with cars on its free road, and the asset of each."""
        random = np.random.default_rng([self.seed, *frame.name.encode(errors="surrogateescape")])
        drawn = [assets[number] for number in random.choice(len(assets), self.cars, replace=len(assets) < self.cars)]
        vehicles = [load_asset(asset) for asset in drawn]
        placements = choose_places(frame, vehicles, self.traffic, random)
        insertion = insert(
            Scene([frame]),
            placements,
            harmonize=self.harmonize,
            teacher=teacher,
            gloss=self.gloss,
            segment=self.segment,
            seed=int(random.integers(2**31)),
        )
        return insertion, [drawn[vehicles.index(trajectory.vehicle)] for trajectory in insertion.trajectories]
