"""The virtual camera that turns to face the car and fills its frame with it."""

from __future__ import annotations

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry import Cameras
from unposed3d.geometry.cameras import turn_towards, turned
from unposed3d.geometry.lens import rays_of
from unposed3d.geometry.views import View, windowed

MARGIN = 0.03  # of the car's box, on each side
THINNEST = 0.03  # of the widest row; narrower rows are an aerial


def crop_camera(view: View, width: int, height: int, roll: Tensor | None = None) -> Cameras:
    """A camera at the view's position, centred on the car. Its two focal lengths differ to fill the frame."""
    solid = view.mask > 0.5
    solid = solid & (solid.sum(1, keepdim=True) >= THINNEST * solid.sum(1).max())
    ends = solid & (solid.cumsum(1) % solid.sum(1, keepdim=True).clamp_min(1) <= 1)  # of each row
    rays = rays_of(ends.nonzero().flip(1) + 0.5, view.camera.intrinsics, None)
    turn = roll = torch.eye(3) if roll is None else roll
    for _ in range(4):  # turning moves the box's centre a little
        local = rays @ turn.T
        low, high = (local[:, :2] / local[:, 2:]).aminmax(dim=0)
        turn = roll @ turn_towards(F.pad((low + high) / 2, (0, 1), value=1) @ turn)
    half = ((high - low) + 1 / view.camera.focal) * (0.5 + MARGIN)
    unit = replace(turned(view.camera, turn), intrinsics=torch.eye(3))
    return windowed(unit, torch.cat([-half, half]), width, height)


def crop(view: View, width: int, height: int, roll: Tensor | None = None) -> View:
    return view.reframed(crop_camera(view, width, height, roll))
