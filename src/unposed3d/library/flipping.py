"""Turning round a car that came out facing backwards."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from PIL import Image

from unposed3d.asset import Body, Vehicle
from unposed3d.asset.viewing import all_round, to_image
from unposed3d.body import Shape
from unposed3d.geometry.transform import Similarity
from unposed3d.reconstruction.preview import TILE

HALF_TURN = Similarity.to_axes("-x", "-y", "z")


def flipped(vehicle: Vehicle) -> Vehicle:
    """Turned half round about the vertical, with cameras that still match their photos. It is its own inverse."""
    turned = replace(
        vehicle,
        splats=HALF_TURN.splats(vehicle.splats),
        cameras=tuple(entry.moved_to(HALF_TURN.cameras(entry.camera)) for entry in vehicle.cameras),
        to_label=None if vehicle.to_label is None else vehicle.to_label * np.array([-1, -1, 1, 1], np.float32),
        body=vehicle.body and Body(_reversed(vehicle.body.shape), vehicle.body.parts),
    )
    return replace(turned, preview=vehicle.preview and _redrawn(vehicle.preview, turned))


def _reversed(shape: Shape) -> Shape:
    """The old right half, which is now the left, with its grid and its wheels again in order from nose to tail."""
    turned = Shape.from_pieces(shape.shell.flip(1), shape.wheels.flip(0), shape.mirror)
    for x in (turned.shell[..., 0], turned.wheels[..., 0], turned.mirror[0, :1]):
        x.neg_()
    return turned


def _redrawn(preview: Image.Image, vehicle: Vehicle) -> Image.Image:
    """With new views from all round. Those over the photos haven't changed."""
    preview, (width, height) = preview.copy(), TILE
    for number, tile in enumerate(all_round(vehicle, width, height)):
        row, column = divmod(number, max(preview.width // width, 1))
        preview.paste(to_image(tile), (column * width, row * height))
    return preview
