"""A change of colour that keeps detail: a gain and an offset for each channel, and a change of contrast."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.geometry import colors_to_sh
from unposed3d.geometry.images import LUMA

SIZE = 7  # zeros change nothing
OFFSET_UNIT = 0.15  # so that a unit of any entry changes a mid-tone about as much
CONTRAST_UNIT = 0.5
BLACK, MID_TONE = 0.05, 0.4


def recolored(colors: Tensor, residuals: Tensor, dim: int = -1) -> Tensor:
    """RGB `colors` changed by `residuals`, and not yet clipped. Both have their channels along `dim`."""
    gain, offset, contrast = residuals.split([3, 3, 1], dim)
    red, green, blue = colors.split(1, dim)
    brightness = LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue
    tone = ((brightness + BLACK) / (MID_TONE + BLACK)).log()
    return torch.addcmul(OFFSET_UNIT * offset, colors, (gain + CONTRAST_UNIT * contrast * tone).exp())


def clipped(colors: Tensor, targets: Tensor) -> Tensor:
    """For a loss: `colors` clipped to 0..1, but for those whose target they must still be drawn back to."""
    return torch.where((colors > 1) & (targets > 0.98) | (colors < 0) & (targets < 0.02), targets, colors)


def with_colors(vehicle: Vehicle, colors: Tensor) -> Vehicle:
    """The car with other colours [splats, 3], and without its preview, which shows the old ones."""
    sh = torch.cat([colors_to_sh(colors.clamp(0, 1)), vehicle.splats.sh[:, 1:]], 1)
    return replace(vehicle, splats=replace(vehicle.splats, sh=sh), preview=None)
