"""Choosing the few photos that a car is built from."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.datasets import Observation
from unposed3d.geometry import Cameras
from unposed3d.geometry.boxes import UNIT_CORNERS
from unposed3d.photos.video import is_video

FULL_DETAIL = 384  # pixels, as the root of a box's area; reconstruction shrinks a larger car
AS_DETAILED = 0.8  # of the merit of the best view from the same direction; a poorer one would only blur it
WORTH_USING = 0.3  # of the best view's merit
SAME_VIEW, NEW_VIEW = math.radians(10), math.radians(60)


def best_views(
    frames: Sequence[Observation], most: int, size: Tensor | None = None, neighbours: bool = True
) -> list[Observation]:
    """At most `most` of the frames, in their own order: large, unhidden and spread round the car.

    With `neighbours`, places that are left go to views from the same directions, which add detail.
    """
    if any(is_video(frame.photo) for frame in frames):
        return list(frames)  # reconstruction picks a clip's views, or says why it can't

    merits = _merits(frames, size)
    good = (merits >= WORTH_USING * merits.max()).nonzero()[:, 0]
    frames, merits = [frames[number] for number in good], merits[good]
    poses = [frame.pose for frame in frames if frame.pose is not None]
    if len(poses) == len(frames):
        chosen = _spread_round(torch.stack(poses), merits, most, neighbours)
    else:
        runs = np.array_split(range(len(frames)), min(most, len(frames)))
        chosen = [run[int(merits[run].argmax())] for run in runs]
    return [frames[number] for number in sorted(chosen)]


def _merits(frames: Sequence[Observation], size: Tensor | None) -> Tensor:
    merits = torch.tensor([min(frame.visible, _boxed_share(frame, size)) for frame in frames]).clamp_min(0.01) ** 2
    if all(frame.box for frame in frames):
        low, high = torch.tensor([frame.box for frame in frames], dtype=torch.float32).chunk(2, 1)
        merits *= (high - low).clamp_min(1).prod(1).sqrt().clamp_max(FULL_DETAIL)
    return merits


def _boxed_share(frame: Observation, size: Tensor | None) -> float:
    """How much of the car's projected 3D box its 2D box covers. Labels say only roughly how far a car is cut off."""
    if size is None or frame.box is None or frame.pose is None or frame.intrinsics is None or frame.distortion:
        return 1.0
    pixels = Cameras(frame.pose, frame.intrinsics, 1, 1).project(UNIT_CORNERS * size)[0]
    x0, y0, x1, y1 = frame.box
    return (x1 - x0) * (y1 - y0) / float((pixels.amax(0) - pixels.amin(0)).prod().clamp_min(1))


def _spread_round(poses: Tensor, merits: Tensor, most: int, neighbours: bool) -> list[int]:
    """Take the best view, then each time the best of those from a new direction, then the best of their neighbours."""
    directions = F.normalize((poses[:, None, :3, 3] @ poses[:, :3, :3])[:, 0], dim=1)
    novelty, chosen = torch.full_like(merits, NEW_VIEW), list[int]()
    to_match = torch.zeros_like(merits)
    while len(chosen) < most and novelty.max() > SAME_VIEW:
        chosen.append(int((merits * novelty * (novelty > SAME_VIEW)).argmax()))
        angles = (directions @ directions[chosen[-1]]).clamp(-1, 1).acos()
        novelty, to_match = novelty.minimum(angles), to_match.maximum(merits[chosen[-1]] * (angles <= SAME_VIEW))
    ranked = merits.argsort(descending=True, stable=True).tolist()
    nearby = [n for n in ranked if n not in chosen and merits[n] >= AS_DETAILED * to_match[n]]
    return (chosen + nearby)[:most] if neighbours else chosen
