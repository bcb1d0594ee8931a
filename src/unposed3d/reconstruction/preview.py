"""The picture that lets a user judge an asset at a glance."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from PIL import Image
from torchvision.utils import make_grid

from unposed3d.asset import Vehicle
from unposed3d.asset.viewing import all_round, to_image
from unposed3d.geometry.images import blur
from unposed3d.geometry.views import View, window_on_car
from unposed3d.render import render

TILE = (384, 240)
PHOTO_BLUR = 4.0  # pixels; other cars' plates must not be readable


def over_photo(vehicle: Vehicle, view: View) -> torch.Tensor:
    tile = view.reframed(window_on_car(view, *TILE, margin=0.06), outside=1.0)
    faded = torch.lerp(blur(tile.image, PHOTO_BLUR), torch.tensor(1.0), 0.35)
    return render(vehicle.splats, tile.camera, background=faded).color


def draw_preview(vehicle: Vehicle, views: Sequence[View]) -> Image.Image:
    """The car from all round, then over each of its photos."""
    tiles = [*all_round(vehicle, *TILE), *(over_photo(vehicle, view) for view in views)]
    return to_image(make_grid(tiles, nrow=3 if len(views) <= 6 else 6, padding=0, pad_value=1.0))
