"""Choosing free places on a road, and the way that a car there faces."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.geometry.boxes import UNIT_CORNERS, moved
from unposed3d.scene.augmenting.road import OBSTACLE, Road, find_road
from unposed3d.scene.cars.placing import Placement
from unposed3d.scene.measuring import outlines
from unposed3d.scene.measuring.ground import Ground, ground_of, standing_pose
from unposed3d.scene.measuring.surroundings import Surroundings
from unposed3d.scene.world.boxes import Box
from unposed3d.scene.world.frames import Frame
from unposed3d.scene.world.windows import Window

Side = Literal["right", "left"]

NEAREST, FARTHEST = 7.5, 45.0  # metres ahead, of a car's centre
TRIES = 40  # for each car
LANE, WANDER, SKEW = 3.4, 0.2, 1.5  # metres wide; σ of a car's offset in metres, and of its heading in degrees
KERB_GAP, SQUEEZE = 0.25, 0.6  # metres kept from the road's edge, and by which a lane may be moved for that
CLEARANCE = (1.0, 0.3)  # metres kept free at each end and on each side
ALIGNED = math.cos(math.radians(35))  # a vehicle that faces further from the road's course is crossing it
WHEELS = (0.6, 0.88, 0.0)  # wheelbase and track, as shares of the size of a car whose wheels aren't known
WHEEL_POINTS, LOOK_AROUND = 7, 2.0  # lidar points that vouch for the road at a wheel, and metres within which they lie
STRAYS = 1  # of those, that may be off the road's plane
UNEVEN, MOST_UNEVEN = 0.07, 0.05  # metres from its plane, and the share of the points under it that may be further
STEEPEST = 0.15
NOTICEABLE, MOST_HIDDEN, MOST_CUT_OFF = 0.2, 0.7, 0.4  # shares of a 2D box, whether the car's or another's


def choose_places(
    frame: Frame, vehicles: Sequence[Vehicle], side: Side, random: np.random.Generator
) -> list[Placement]:
    """A place for as many of the vehicles as fit. The frame's world has x forward, and its origin under the camera."""
    ground = ground_of(frame) if frame.sweep else None
    road = ground and find_road(frame, ground)
    if not (ground and road):
        return []
    street = Street(Surroundings.of(frame), ground, road, side, [thing.box for thing in frame.objects])
    placements = []
    for vehicle in vehicles:
        for box in street.candidates((vehicle.length, vehicle.width, vehicle.height), random):
            if settled := street.settle(box, tyre_prints(vehicle)):
                street.taken.append(settled)
                placements.append(Placement(vehicle, box.position[:2], box.heading))
                break
    return placements


@dataclass(frozen=True, eq=False)
class Street:
    surroundings: Surroundings
    ground: Ground
    road: Road
    side: Side  # that traffic keeps to
    taken: list[Box]

    @property
    def traffic(self) -> list[tuple[float, float, bool]]:
        """The x and offset of each vehicle so far that follows the road, and whether it is oncoming."""
        found = []
        for box in filter(outlines.is_vehicle, self.taken):
            x, y, _ = box.position
            if abs(along := math.cos(math.radians(box.heading - self.road.heading(x)))) > ALIGNED:
                found.append((x, y - self.road.middle(x), along < 0))
        return found

    def candidates(self, size: tuple[float, float, float], random: np.random.Generator) -> Iterator[Box]:
        """In a lane, counted from the camera's own, or in line with another vehicle."""
        road, (length, width, _) = self.road, size
        farthest = min(FARTHEST, road.stations[-1])
        lines = np.array([*(LANE * np.arange(-3, 4)), *(offset for _, offset, _ in self.traffic)])
        for _ in range(TRIES if farthest > NEAREST else 0):
            x = NEAREST + (farthest - NEAREST) * random.random() ** 1.5
            edges = np.array([road.edges_at(x + along) for along in (-length / 2, 0, length / 2)])
            least, most = edges[:, 0].max() + width / 2 + KERB_GAP, edges[:, 1].min() - width / 2 - KERB_GAP
            lanes = lines[(lines > least - SQUEEZE) & (lines < most + SQUEEZE)]
            if most - least <= LANE:  # too narrow to have lanes
                lanes = np.append(lanes, np.clip([least, most], -LANE / 2, LANE / 2))
            if least <= most:
                offset = float(np.clip(random.choice(lanes) + random.normal(0, WANDER), least, most))
                heading = road.heading(x) + random.normal(0, SKEW) + (180 if self.is_oncoming(x, offset) else 0)
                yield Box((x, road.middle(x) + offset, 0.0), size, math.remainder(heading, 360))

    def is_oncoming(self, x: float, offset: float) -> bool:
        """As the nearest vehicle in that lane is; or else by which side of the road the lane is on."""
        road, inwards = self.road, 1 if self.side == "right" else -1
        traffic = [(inwards * where, abs(ahead - x), oncoming) for ahead, where, oncoming in self.traffic]
        across, (near_edge, far_edge) = inwards * offset, sorted(inwards * edge for edge in road.edges_at(x))
        if in_lane := [(away, oncoming) for where, away, oncoming in traffic if abs(where - across) < LANE / 2]:
            return min(in_lane)[1]
        if across < LANE / 2:
            return False
        if any(oncoming for where, _, oncoming in traffic if 0 < where < across):
            return True
        is_divided = any(oncoming and where > far_edge + LANE for where, _, oncoming in traffic)
        return not is_divided and across > (near_edge + far_edge) / 2

    def settle(self, box: Box, tyres: Tensor) -> Box | None:
        """The box on the ground, if that is free, even under its `tyre_prints`, and in view."""
        room, points = box.grown(*CLEARANCE), self.surroundings.frame.points
        if any(room.overlaps(other) for other in self.taken):
            return None
        place = torch.tensor(box.position[:2], dtype=torch.float32)
        plane = self.ground.planes(place[None])[0]
        points = points[box.grown(LOOK_AROUND, LOOK_AROUND).covers(points)]
        heights = points[:, 2] - plane[0] - (points[:, :2] - place) @ plane[1:]
        if (room.covers(points) & (heights > OBSTACLE[0]) & (heights < box.size[2] + OBSTACLE[0])).any():
            return None
        low = heights.abs() < 2 * OBSTACLE[0]
        box = replace(box, position=(*box.position[:2], float(plane[0])))
        pose = standing_pose(place, torch.tensor(math.radians(box.heading)), plane)
        is_road = plane[1:].norm() < STEEPEST and _is_even(box, moved(tyres, pose), points[low], heights[low])
        return box if is_road and self._is_in_view(box, pose) else None

    def _is_in_view(self, box: Box, pose: Tensor) -> bool:
        """Whether it shows, and leaves everything else showing."""
        frame = self.surroundings.frame
        window = frame.window_of(box.corners)
        if window.area < (1 - MOST_CUT_OFF) * Window.around(frame.pixels_of(box.corners)[0]).area:
            return False
        nearest = (box.corners - frame.eye).norm(dim=-1).min()
        if self.surroundings.openness(window, nearest, pose).mean() < 1 - MOST_HIDDEN:
            return False
        parts = {each: frame.window_of(each.corners) for each in (*self.taken, box)}
        for each, part in parts.items():
            if each is box or (_range(each) > _range(box) and (part & window).area > NOTICEABLE * part.area):
                covered = torch.zeros(part.height, part.width)
                for other, over in parts.items():
                    if _range(other) < _range(each) and (over & part).area:
                        covered[(over & part).inside(part)] = 1
                if covered.mean() > MOST_HIDDEN:
                    return False
        return True


def tyre_prints(vehicle: Vehicle) -> Tensor:
    """Where its wheels touch the ground [4, 3], in the vehicle frame."""
    if vehicle.wheels:
        return torch.tensor([(*wheel.centre[:2], 0.0) for wheel in vehicle.wheels])
    return UNIT_CORNERS[:4] * torch.tensor([vehicle.length, vehicle.width, 0]) * torch.tensor(WHEELS)


def _is_even(box: Box, wheels: Tensor, points: Tensor, heights: Tensor) -> bool:
    """Whether the lidar saw level road under the box and near each of its wheels."""
    under = heights[box.covers(points)]
    if len(points) < WHEEL_POINTS or (under.abs() > UNEVEN).sum() > MOST_UNEVEN * len(under):
        return False
    away, nearest = (points[:, :2] - wheels[:, None, :2]).norm(dim=-1).topk(WHEEL_POINTS, largest=False)
    return bool((away < LOOK_AROUND).all() and ((heights[nearest].abs() > UNEVEN).sum(1) <= STRAYS).all())


def _range(box: Box) -> float:
    return math.hypot(*box.position[:2])
