"""Putting a scanned car in the vehicle frame. Its box gives the axes, and the model says which is front and up."""

from __future__ import annotations

import itertools
from dataclasses import replace

import torch
from torch import Tensor

from unposed3d.datasets import Car, Observation
from unposed3d.datasets.cars import Scan
from unposed3d.evaluation.results import REFUSALS
from unposed3d.geometry import rigid_matrix
from unposed3d.reconstruction import reconstruct
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike

VOTERS = 7
BELOW_MIRRORS = 0.55  # of the height


def _axis_turns() -> Tensor:
    """The 24 rotations [24, 3, 3] that take axes to axes."""
    orders, signs = itertools.permutations(range(3)), list(itertools.product((1, -1), repeat=3))
    matrices = torch.stack([torch.eye(3)[list(order)] * torch.tensor(sign) for order in orders for sign in signs])
    return matrices[matrices.det() > 0]


def _vote(frame: Observation, scan_pose: Tensor, model: PathLike | None) -> int | None:
    """Which of `_axis_turns` best takes the vehicle frame to the scan's, going by one photo."""
    try:
        vehicle = reconstruct([replace(frame, box=None, pose=None)], refine=False, model=model)
    except REFUSALS:
        return None
    turn = scan_pose[:3, :3].T @ vehicle.cameras[0].camera.rotation
    return int((_axis_turns() * turn).sum((1, 2)).argmax())


def vehicle_to_scan(car: Car, scan: Scan, model: PathLike | None = None) -> Tensor:
    """[4, 4]. Raises InputError unless most of a few photos, taken all along the scan, agree."""
    posed = [(frame, frame.scan_pose) for frame in car.frames if frame.scan_pose is not None]
    count = min(VOTERS, len(posed))
    votes = [_vote(*posed[index * len(posed) // count], model) for index in range(count)]
    cast = [vote for vote in votes if vote is not None]
    winner = max(cast, key=cast.count, default=0)
    if cast.count(winner) < max(2, len(cast) // 2 + 1):
        raise InputError(f"{car.name}: its photos don't agree on which way is front and up")
    turn, (low, high) = _axis_turns()[winner], scan.box
    return rigid_matrix(turn, (low + high) / 2 - turn[:, 2] * (high - low) / 2)


def oriented(car: Car, model: PathLike | None = None) -> Car:
    """A scanned car with poses and a size, and with its scan in the vehicle frame. Any other car is unchanged."""
    if car.scan is None or car.size is not None:
        return car
    to_scan = vehicle_to_scan(car, car.scan, model)
    scan = car.scan.seen_from(to_scan)
    size, points = scan.box[1] - scan.box[0], scan.read_points()
    if len(body := points[points[:, 2] < BELOW_MIRRORS * size[2]]):
        size[1] = body[:, 1].max() - body[:, 1].min()
    frames = tuple(
        frame if frame.scan_pose is None else replace(frame, pose=frame.scan_pose @ to_scan, scan_pose=None)
        for frame in car.frames
    )
    return replace(car, frames=frames, size=size, scan=scan)
