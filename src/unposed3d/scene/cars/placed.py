"""A car at one moment: its pose, its wheels and its box."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.editing import turn_wheels
from unposed3d.geometry import Cameras, Splats
from unposed3d.geometry.boxes import moved
from unposed3d.render.light import Light
from unposed3d.scene.world.boxes import Box
from unposed3d.scene.world.frames import Frame

HULL_POINTS = 4000


@dataclass(frozen=True)
class Gloss:
    """What a car needs to be drawn with sun, reflections, clear windows and lettered plates."""

    light: Light  # in the world's axes
    registration: str
    has_driver: bool


@dataclass(frozen=True, eq=False)
class PlacedCar:
    number: int  # from 1, as in instance masks
    vehicle: Vehicle  # as it was given
    lit: Vehicle  # in the scene's light
    pose: Tensor  # [4, 4], from the vehicle frame to the world
    driven: float = 0.0  # metres
    steer: float = 0.0  # radians
    gloss: Gloss | None = None  # None to draw the splats as they are

    @property
    def splats(self) -> Splats:
        is_turned = self.lit.body and (self.driven or self.steer)
        return turn_wheels(self.lit, steer=self.steer, distance=self.driven) if is_turned else self.lit.splats

    @cached_property
    def hull_points(self) -> Tensor:
        """Some of the splats' centres, in the vehicle frame."""
        return self.vehicle.splats.means[:: math.ceil(len(self.vehicle.splats) / HULL_POINTS)].contiguous()

    @cached_property
    def box(self) -> Box:
        """Upright, and so a little larger than the car's own box where the ground slopes."""
        size = (self.vehicle.length, self.vehicle.width, self.vehicle.height)
        upright, half_width = Box.at_pose(self.pose, size), size[1] / 2
        body = self.hull_points[self.hull_points[:, 1].abs() <= half_width]
        tilted = upright.local(moved(body, self.pose))
        low, high = tilted.amin(0) - body.amin(0), tilted.amax(0) - body.amax(0)
        low[2] = 0
        x, y, z = moved((low + high) * torch.tensor([0.5, 0.5, 0]), upright.pose).tolist()
        length, width, height = (torch.tensor(size) + high - low).tolist()
        return Box((x, y, z), (length, width, height), upright.heading)

    def camera(self, frame: Frame) -> Cameras:
        """The frame's camera, in the vehicle frame."""
        return replace(frame.camera, world_to_camera=frame.camera.world_to_camera @ self.pose)
