"""Each car's pose in each frame, on that frame's ground."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from scipy import ndimage
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.scene.cars.placed import Gloss, PlacedCar
from unposed3d.scene.cars.placing import Course, Placement
from unposed3d.scene.measuring.ground import Ground, standing_pose
from unposed3d.scene.world.boxes import Box
from unposed3d.scene.world.scene import Scene

SUSPENSION = 1.5  # frames over which the measured ground is smoothed


@dataclass(frozen=True, eq=False)
class Trajectory:
    number: int
    vehicle: Vehicle  # as it was given
    lit: Vehicle  # in the scene's light
    course: Course
    poses: Tensor  # [T, 4, 4]
    gloss: Gloss | None = None

    def at(self, index: int) -> PlacedCar:
        """The car in one of `course.frames`."""
        step = index - self.course.frames.start
        steer = self.course.steer(step, self.vehicle.wheelbase or 0.0)
        return PlacedCar(
            self.number, self.vehicle, self.lit, self.poses[step], float(self.course.driven[step]), steer, self.gloss
        )

    def box(self, index: int) -> Box:
        size = (self.vehicle.length, self.vehicle.width, self.vehicle.height)
        return Box.at_pose(self.poses[index - self.course.frames.start], size)


class Planner:
    """Is shown each frame's ground in turn, and then gives the trajectories."""

    def __init__(self, scene: Scene, placements: Sequence[Placement]) -> None:
        self.courses: list[Course] = []
        self.heights: list[float | None] = []  # where a placement gives one
        for placement in placements:
            position = torch.tensor([] if placement.position is None else [*map(float, placement.position)])
            if len(position) == 3:
                position = scene.to_world.points(position)
            if placement.track is None:
                self.courses.append(Course.standing(position[:2].tolist(), placement.heading, len(scene)))
            else:
                self.courses.append(Course.along(placement.track, placement.heading, len(scene)))
            self.heights.append(float(position[2]) if len(position) == 3 else None)
        self.planes: list[list[Tensor]] = [[] for _ in placements]

    def feel(self, index: int, ground: Ground) -> None:
        for course, height, planes in zip(self.courses, self.heights, self.planes, strict=True):
            if index in course.frames:
                place = torch.tensor(course.places[index - course.frames.start], dtype=torch.float32)
                planes.append(ground.planes(place[None])[0] if height is None else torch.tensor([height, 0, 0]))

    def trajectories(self, vehicles: Sequence[Vehicle]) -> list[Trajectory]:
        trajectories: list[Trajectory] = []
        for vehicle, course, planes in zip(vehicles, self.courses, self.planes, strict=True):
            places, headings = (torch.tensor(values).float() for values in (course.places, course.headings))
            poses = standing_pose(places, headings, _smoothed(torch.stack(planes)))
            trajectories.append(Trajectory(len(trajectories) + 1, vehicle, vehicle, course, poses))
        return trajectories


def _smoothed(values: Tensor) -> Tensor:
    """Along the first axis. Smoothing what the first pass took away puts a steady climb back, at the ends too."""
    first = ndimage.gaussian_filter1d(values.numpy(), SUSPENSION, axis=0, mode="nearest")
    return torch.from_numpy(
        first + ndimage.gaussian_filter1d(values.numpy() - first, SUSPENSION, axis=0, mode="nearest")
    )
