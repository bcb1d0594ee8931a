"""Finds where a car is hidden by things that no detector knows, such as walls, hedges and posts."""

from __future__ import annotations

from dataclasses import replace

import torch
from scipy import ndimage

from unposed3d.geometry import Splats
from unposed3d.geometry.views import View, windowed
from unposed3d.reconstruction.shape.camera_corrections import metres_per_pixel
from unposed3d.render import render

CELL = 0.05  # metres
REACH = 2.0  # metres around the view in which the rest of the car is looked for
THINNEST = 5  # cells; a thinner gap between the predicted car and its mask is the prediction's error
SPREAD = 7  # cells across which what hides the car is taken to go on


def with_hidden_parts(view: View, coarse: Splats) -> tuple[View, float]:
    """Mark as hidden each broad part of the predicted car that the mask lacks. Also gives their share of the car."""
    camera, pixel = view.camera, metres_per_pixel(view.camera)
    reach = min(REACH / pixel, max(camera.width, camera.height))
    box = torch.tensor([-reach, -reach, camera.width + reach, camera.height + reach])
    cells = ((box[2:] - box[:2]) * pixel / CELL).round().clamp(8, 512).int().tolist()
    wide = view.reframed(windowed(camera, box, *cells))
    seen = wide.mask > 0.5
    lacking = ndimage.grey_opening(((render(coarse, wide.camera).alpha > 0.5) & ~seen).numpy(), THINNEST)
    share = float(lacking.sum()) / max(1, int(lacking.sum()) + int(seen.sum()))
    around = torch.from_numpy(ndimage.maximum_filter(lacking, SPREAD)).float()
    hidden = replace(wide, hidden=around).reframed(camera).hidden * (1 - view.mask)
    return replace(view, hidden=hidden.maximum(view.hidden)), share
