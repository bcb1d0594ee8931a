"""The whole job: cars on the ground of every frame, in one light."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import torch

from unposed3d.asset import Vehicle
from unposed3d.runtime.choosing import evenly_spread
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike
from unposed3d.scene import harmonizing, saving
from unposed3d.scene.cars.placed import Gloss, PlacedCar
from unposed3d.scene.cars.placing import Placement, check_within_sight
from unposed3d.scene.cars.trajectories import Planner, Trajectory
from unposed3d.scene.compositing import Composite, compose
from unposed3d.scene.drawing.backdrops import backdrop_of
from unposed3d.scene.drawing.lighting import light_on
from unposed3d.scene.drawing.plates import registration
from unposed3d.scene.measuring import outlines
from unposed3d.scene.measuring.camera_response import CameraResponse
from unposed3d.scene.measuring.daylight import Daylight, Sun, judge_daylight
from unposed3d.scene.measuring.ground import Ground, ground_of
from unposed3d.scene.measuring.surroundings import Surroundings
from unposed3d.scene.world.frames import Frame
from unposed3d.scene.world.scene import Scene

MAX_CARS = 255
SAMPLED_FRAMES = 4  # that the light and the camera's look are judged from, and that each car is harmonized in
LARGE_ENOUGH = 0.1  # of its usual area, for a view of a car to be worth harmonizing in


@dataclass(frozen=True, eq=False)
class Insertion:
    """A scene with cars in it. Indexing or iterating draws its frames, one at a time."""

    scene: Scene
    trajectories: Sequence[Trajectory] = field(repr=False)
    daylight: Daylight
    look: CameraResponse
    warnings: tuple[str, ...]
    seed: int
    surroundings: Callable[[int], Surroundings] = field(repr=False)

    @property
    def vehicles(self) -> list[Vehicle]:
        """Each car as an asset in the scene's light."""
        return [trajectory.lit for trajectory in self.trajectories]

    def __len__(self) -> int:
        return len(self.scene)

    def __getitem__(self, index: int) -> Composite:
        index = range(len(self))[index]
        seed = hash((self.seed, index)) % 2**32
        return compose(self.surroundings(index), _cars_in(self.trajectories, index), self.daylight, self.look, seed)

    def __iter__(self) -> Iterator[Composite]:
        return map(self.__getitem__, range(len(self)))

    def save(self, directory: PathLike, overwrite: bool = False, assets: bool = False, progress: bool = False) -> None:
        """Write every frame's files whole or not at all; with `assets`, the harmonized cars too."""
        saving.save(self, directory, overwrite, assets, progress)


def insert(
    scene: Scene,
    cars: Sequence[Placement],
    *,
    harmonize: bool = True,
    teacher: harmonizing.Teacher | None = None,
    gloss: bool = True,
    sun: Sun | None = None,
    segment: bool = True,
    seed: int = 0,
) -> Insertion:
    """Put cars into a scene.

    Args:
        scene: a photo, a sequence or a cloud of splats.
        cars: each asset, and where it stands or drives.
        harmonize: match each car's colours to the scene's light, once for its whole track.
        teacher: the image-to-image function that harmonizing follows. By default, the bundled one.
        gloss: draw each car from its materials, in the scene's light, with clear windows and lettered plates.
        sun: by default, estimated.
        segment: outline with SAM 2 the labelled objects that have no mask and stand in front of a car.
        seed: of the camera's and the lidar's noise.

    Raises:
        Unposed3dError: with one line that names the cause.
    """
    if len(cars) > MAX_CARS:
        raise InputError(f"a scene takes up to {MAX_CARS} cars, not {len(cars)}")
    planner, load = Planner(scene, cars), cache(Vehicle.load)
    vehicles = [car.vehicle if isinstance(car.vehicle, Vehicle) else load(Path(car.vehicle)) for car in cars]
    scene = replace(
        scene, files=(*scene.files, *(Path(car.vehicle) for car in cars if not isinstance(car.vehicle, Vehicle)))
    )
    read = lru_cache(SAMPLED_FRAMES)(scene.undrawn)
    drawn = lru_cache(SAMPLED_FRAMES)(lambda index: scene.drawn(read(index)))

    samples, views, sketches, groundless = evenly_spread(range(len(scene)), SAMPLED_FRAMES), [], [], []
    for index in range(len(scene)):
        frame = read(index)
        ground = ground_of(frame) if scene.ground_height is None else Ground.level(scene.ground_height)
        groundless += [frame.name] if ground is None else []
        planner.feel(index, ground or Ground())
        sketches.append(frame.sketch())
        if index in samples:
            views.append((drawn(index), ground or Ground()))
    trajectories = planner.trajectories(vehicles)
    for trajectory in trajectories:
        eyes = torch.stack([sketches[index].eye for index in trajectory.course.frames])
        check_within_sight(trajectory.number, trajectory.poses[:, :3, 3], eyes)
    daylight, look = judge_daylight(views, sun), CameraResponse.of([frame.image for frame, _ in views])

    @lru_cache(SAMPLED_FRAMES)
    def surroundings(index: int) -> Surroundings:
        boxes = [car.box for car in _cars_in(trajectories, index)] if segment else []
        return Surroundings.of(outlines.with_masks(drawn(index), boxes))

    lit, warnings = [], []
    if groundless:
        others = f" and {len(groundless) - 1:,} more" if groundless[1:] else ""
        warnings.append(f"{groundless[0]}{others}: no ground was measured, so the cars stand at z = 0")
    for trajectory in trajectories:
        shown = _best_views(trajectory, sketches)
        if not shown:
            warnings.append(f"car {trajectory.number} is outside the picture")
        if harmonize:
            backdrops = [backdrop_of(trajectory.at(index), drawn(index), daylight) for index in shown]
            trajectory = replace(
                trajectory, lit=harmonizing.harmonize(trajectory.vehicle, list(filter(None, backdrops)), teacher)
            )
        if gloss and trajectory.vehicle.body:
            shares = [daylight.sunlit_at(drawn(index), trajectory.box(index)) for index in shown]
            text = registration(f"{seed} {trajectory.number} {trajectory.vehicle.length}")
            light = light_on(trajectory.vehicle, trajectory.lit, daylight, float(np.mean(shares or [1])))
            trajectory = replace(trajectory, gloss=Gloss(light, text, has_driver=bool(trajectory.course.driven.any())))
        lit.append(trajectory)
    return Insertion(scene, lit, daylight, look, (*warnings, *_collisions(trajectories, sketches)), seed, surroundings)


def _cars_in(trajectories: Sequence[Trajectory], index: int) -> list[PlacedCar]:
    return [trajectory.at(index) for trajectory in trajectories if index in trajectory.course.frames]


def _best_views(trajectory: Trajectory, frames: Sequence[Frame]) -> list[int]:
    areas = {index: frames[index].window_of(trajectory.box(index).corners).area for index in trajectory.course.frames}
    least = LARGE_ENOUGH * np.median([area for area in areas.values() if area] or [1])
    return evenly_spread([index for index, area in areas.items() if area > least], SAMPLED_FRAMES)


def _collisions(trajectories: Sequence[Trajectory], frames: Sequence[Frame]) -> list[str]:
    found: dict[str, str] = {}
    for index, frame in enumerate(frames):
        cars = [
            (f"car {trajectory.number}", trajectory.box(index))
            for trajectory in trajectories
            if index in trajectory.course.frames
        ]
        things = [(f"a labelled {thing.kind}", thing.box) for thing in frame.objects]
        for (name, box), (other, other_box) in (*itertools.combinations(cars, 2), *itertools.product(cars, things)):
            if box.overlaps(other_box):
                found.setdefault(f"{name} runs into {other}", frame.name)
    return [f"{name}: {collision}" for collision, name in found.items()]
