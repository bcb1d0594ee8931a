"""The loss terms that both stages use. Each gives one value per sample, before its weight."""

from __future__ import annotations

import math
import random

import torch
from torch import Tensor

from unposed3d.geometry import Splats
from unposed3d.losses import Lpips, ssim
from unposed3d.model.camera_head import CameraCode
from unposed3d.runtime.precision import autocast
from unposed3d.training.config import TrainConfig

LPIPS_SHARE = 0.25  # of rendered views that LPIPS looks at
WEIGHTS = {
    "l1": 2.0, "ssim": 0.4, "lpips": 0.3, "alpha": 1.0, "regularizer": 0.05, "size": 4.0, "surface": 10.0,
    "rotation": 2.0, "heading": 0.5, "translation": 2.0, "fov": 0.4,
}  # fmt: skip


def draw_view_count(config: TrainConfig) -> int:
    odds = [math.exp(-config.view_decay * extra) for extra in range(config.max_views)]
    return 1 + random.choices(range(config.max_views), odds)[0]


def image_terms(drawn: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """Between RGBA images on white [B, 4, H, W]."""
    difference = (drawn - targets).abs()
    return {
        "l1": difference[:, :3].mean((1, 2, 3)),
        "ssim": 1 - ssim(drawn[:, :3], targets[:, :3]),
        "alpha": difference[:, 3].mean((1, 2)),
    }


def perceptual_term(lpips: Lpips, drawn: Tensor, targets: Tensor) -> Tensor:
    """On the first few images only, because it is slow."""
    few = math.ceil(len(drawn) * LPIPS_SHARE)
    with autocast():
        return lpips(drawn[:few, :3], targets[:few, :3])


def regularizer(gaussians: Splats) -> Tensor:
    return (gaussians.opacities - 1).square().mean(-1) + gaussians.scales.amax(-1).mean(-1)


def camera_terms(code: CameraCode, heading: Tensor, goal: CameraCode, goal_heading: Tensor) -> dict[str, Tensor]:
    """Between cameras [B, V]. While its heading is unsure, a rotation's error says little."""
    either_sign = torch.stack([code.xyzw - goal.xyzw, code.xyzw + goal.xyzw]).abs().sum(-1)
    return {
        "rotation": (either_sign.amin(0) * heading.detach().norm(dim=-1).clamp_max(1)).mean(1),
        "heading": (heading - goal_heading).abs().mean((1, 2)),
        "translation": (code.translation - goal.translation).abs().mean((1, 2)),
        "fov": (code.log_fov - goal.log_fov).abs().mean((1, 2)),
    }
