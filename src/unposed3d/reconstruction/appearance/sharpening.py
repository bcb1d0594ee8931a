"""Fits splats' colours to the photos through the renderer, which undoes the blur of overlapping splats."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from unposed3d.geometry import Splats, colors_to_sh
from unposed3d.geometry.images import blur, ramp
from unposed3d.geometry.views import View
from unposed3d.render import Projected, composite, project

STEPS = 3
STEP_SIZE = 1.0
TONE_SIGMA = 4.0  # pixels; broader differences are reflections, which belong to one view only
HOLD = 0.3  # pixels' worth of pull towards the starting colours


def _spread_back(projected: Projected, colors: Tensor, view: View | None, inside: Tensor) -> Tensor:
    """Each splat's share [N, 3] of the render's fine errors against `view`, or of the pixels themselves."""
    colors = colors.detach().requires_grad_()
    with torch.enable_grad():
        drawn = composite(replace(projected, colors=colors))
    error = inside.expand(3, -1, -1)
    if view is not None:
        error = (view.image - drawn.color.detach()) * inside * (drawn.alpha.detach() > 0.95)
        error = (error - blur(error, TONE_SIGMA)) * inside
    return torch.autograd.grad(drawn.color, colors, error)[0]


def sharpen(splats: Splats, views: Sequence[View], freedom: Tensor) -> Splats:
    """`freedom` [N] from 0 to 1 says how much each splat may change."""
    colors = splats.colors
    scenes = [(project(splats, view.camera), view, ramp(blur(view.mask, 1.5), 0.9, 1)) for view in views]
    coverage = sum(_spread_back(projected, colors, None, inside) for projected, _, inside in scenes)
    rate = STEP_SIZE * freedom[:, None] / (coverage + HOLD)
    for _ in range(STEPS):
        pull = sum(_spread_back(projected, colors, view, inside) for projected, view, inside in scenes)
        colors = (colors + rate * pull).clamp(0, 1)
    return replace(splats, sh=colors_to_sh(colors))
