"""Blend projected splats into images."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from unposed3d.geometry import Cameras, Splats
from unposed3d.render.conventions import MIN_ALPHA
from unposed3d.render.cpu import blend
from unposed3d.render.projection import Projected, project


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
    return composite(project(splats, cameras), background)


def composite(projected: Projected, background: float | Tensor = 0.0) -> Rendering:
    """The second half of `render`: blend projected splats, front to back, over `background`."""
    footprints = projected.footprints
    colors = projected.colors.float().expand(*footprints.shape[:-2], footprints.shape[-1], 3)
    color, weighted_depth, transmittance = blend(footprints, colors, projected.order)
    background = torch.as_tensor(background, dtype=torch.float32, device=color.device)
    if background.ndim == 1:
        background = background[:, None, None]
    alpha = 1 - transmittance
    return Rendering(
        color=color.addcmul(transmittance.unsqueeze(-3), background),
        alpha=alpha,
        depth=weighted_depth / alpha.clamp_min(MIN_ALPHA / 2),  # the bound is reached only by empty pixels
    )
