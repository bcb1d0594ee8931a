"""Keeps writing on one flank from appearing, reversed, on the flank that borrows its pixels."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import Surface
from unposed3d.body.parts import Part
from unposed3d.geometry.images import blur, ramp

STROKE_DENSITY = 0.06  # mean brightness change per texel along the car; seams and handles stay under it
REACH = 7  # texels around dense strokes that are wiped with them
RUN = 61  # texels along the car whose median is the paint behind the writing


def without_mirrored_lettering(
    surface: Surface, texture: Tensor, parts: Tensor, quality: Tensor
) -> tuple[Tensor, Tensor]:
    """Wipe dense upright strokes from the panels of a side [2, 3, H, W] that was not itself seen there.

    Also gives how far each texel [2, 1, H, W] was wiped.
    """
    other_pieces = blur(parts[Part.GLASS] + parts[Part.LAMP] + parts[Part.WHEEL] + ~surface.exists, 5.0)
    panel = (surface.normals[..., 1] > 0.7) & (other_pieces < 0.05)
    strokes = F.pad(texture.diff(dim=-1).abs().amax(1, keepdim=True), (0, 1))
    writing = F.max_pool2d(((blur(strokes, 4.0) > STROKE_DENSITY) & panel).float(), (2 * REACH + 1, 1), 1, (REACH, 0))
    writing = F.max_pool2d(writing, (1, 2 * REACH + 1), 1, (0, REACH)) * (1 - ramp(quality, 0.1, 0.3))
    side, row, column = writing[:, 0].nonzero().T
    run = (column[:, None] + torch.arange(RUN) - RUN // 2).clamp(0, texture.shape[-1] - 1)
    behind = texture.clone()
    behind[side, :, row, column] = texture[side[:, None], :, row[:, None], run].median(1).values
    wiped = blur(writing, 1.5)
    return texture.lerp(behind, wiped), wiped
