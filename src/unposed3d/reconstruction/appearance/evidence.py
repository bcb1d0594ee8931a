"""Carrying photos' pixels onto the atlas."""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import Surface, grid
from unposed3d.body.surface import ATLAS_HEIGHT, ATLAS_WIDTH
from unposed3d.geometry.images import blur, ramp, sample
from unposed3d.geometry.views import View
from unposed3d.reconstruction.shape.camera_corrections import metres_per_pixel

DEPTH_CELL = 0.025  # metres across a cell of the depth buffer
DEPTH_SLACK = 0.04  # metres that a texel may lie behind the nearest one and still be seen
SHARP_PIXEL = 0.012  # metres; coarser pixels than this lower a view's quality
DETAIL_POWER = 5  # how strongly detail is taken from the best view alone
TONE_POWER = 1.5
TONE_SIGMA = 3.0  # texels


@dataclass(frozen=True)
class Evidence:
    """What photos show of both sides' atlases."""

    colors: Tensor  # [..., 2, 3, H, W]
    quality: Tensor  # [..., 2, 1, H, W]: 0 where unseen, 1 where seen sharply and head on


def unproject(surface: Surface, view: View) -> Evidence:
    camera, pixel = view.camera, metres_per_pixel(view.camera)
    points = grid.both_sides(surface.points).flatten(0, 2)
    exists = surface.exists.flatten().repeat(2)
    facing = camera.facing(points, grid.both_sides(surface.normals).flatten(0, 2))
    front = ((facing > 0) & exists).nonzero()[:, 0]
    facing, (pixels, depth) = facing[front], camera.project(points[front])

    cell = (pixels * pixel / DEPTH_CELL).clamp(0, 1023).long()
    cell = cell[:, 1] * 1024 + cell[:, 0]
    nearest = torch.full((1024 * 1024,), torch.inf).scatter_reduce_(0, cell, depth, "amin")[cell]
    visible = depth - nearest < DEPTH_SLACK + 1.5 * DEPTH_CELL / facing.clamp_min(0.1)

    interior = ramp(blur(view.mask, 1.0), 0.75, 1)  # the outermost pixels mix in background
    colors = torch.zeros(3, len(points)).index_copy_(1, front, sample(view.image, pixels, mode="bicubic").clamp(0, 1))
    seen = facing * visible * sample(interior[None], pixels, "zeros") * min(1.0, SHARP_PIXEL / pixel) ** 0.25
    quality = torch.zeros(1, len(points)).index_copy_(1, front, seen)
    return Evidence(*(flat.view(-1, 2, ATLAS_HEIGHT, ATLAS_WIDTH).transpose(0, 1) for flat in (colors, quality)))


def fuse(views: Evidence) -> Evidence:
    """Merge the evidence of several views [V, ...]: broad tones from all that saw a spot, detail from the best."""
    best = views.quality.amax(0)
    if len(views.quality) == 1:
        return Evidence(views.colors[0], best)
    relative = views.quality / best.clamp_min(1e-6)

    def average(power: float) -> Tensor:
        weight = relative**power
        return (views.colors * weight).sum(0) / weight.sum(0).clamp_min(1e-6)

    detail, seen = average(DETAIL_POWER), (best > 0).float()
    tone = F.avg_pool2d(torch.cat([(average(TONE_POWER) - detail) * seen, seen], 1), 2)
    tone = F.interpolate(blur(tone, TONE_SIGMA / 2), scale_factor=2, mode="bilinear")
    return Evidence(((detail + tone[:, :3] / tone[:, 3:].clamp_min(1e-3)) * seen).clamp(0, 1), best)


def stack(views: list[Evidence]) -> Evidence:
    return Evidence(torch.stack([view.colors for view in views]), torch.stack([view.quality for view in views]))
