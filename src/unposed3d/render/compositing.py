"""Blend projected splats into images."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from unposed3d.geometry import Cameras, Splats
from unposed3d.render.backends import Order, blend, device_of, drawing_device
from unposed3d.render.conventions import CHANNELS, MIN_ALPHA
from unposed3d.render.projection import Projected, project
from unposed3d.runtime.devices import run_on


@dataclass(frozen=True)
class Rendering:
    """Float32 images, with the cameras' batch shape in front."""

    color: Tensor  # [..., 3, H, W], over the background
    alpha: Tensor  # [..., H, W]
    depth: Tensor  # [..., H, W], the expected camera z of what was drawn; 0 where nothing was


def render(splats: Splats, cameras: Cameras, background: float | Tensor = 0.0) -> Rendering:
    """Draw splats [N] with cameras of any batch shape, or splats [B, N] with cameras [B, V].

    `background` is a grey level, an RGB colour [3], or anything that broadcasts to [..., 3, H, W].
    """
    return run_on(drawing_device(splats.means), _render, splats, cameras, background)


def _render(splats: Splats, cameras: Cameras, background: float | Tensor) -> Rendering:
    return composite(project(splats, cameras), background)


def composite(projected: Projected, background: float | Tensor = 0.0) -> Rendering:
    """The second half of `render`: blend projected splats, front to back, over `background`."""
    order = projected.order
    return run_on(device_of(order), partial(_composite, order), projected.footprints, projected.colors, background)


def _composite(order: Order, footprints: Tensor, colors: Tensor, background: float | Tensor) -> Rendering:
    colors = colors.to(footprints.device, torch.float32).expand(*footprints.shape[:-2], footprints.shape[-1], 3)
    color, weighted_depth, transmittance = blend(footprints, colors, order).split([CHANNELS, 1, 1], -3)
    weighted_depth, transmittance = weighted_depth.squeeze(-3), transmittance.squeeze(-3)
    background = torch.as_tensor(background, dtype=torch.float32, device=color.device)
    if background.ndim == 1:
        background = background[:, None, None]
    alpha = 1 - transmittance
    return Rendering(
        color=color.addcmul(transmittance.unsqueeze(-3), background),
        alpha=alpha,
        depth=weighted_depth / alpha.clamp_min(MIN_ALPHA / 2),  # the bound is reached only by empty pixels
    )
