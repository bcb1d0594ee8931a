"""Several edits at once, with a new preview."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch

from unposed3d.asset import Vehicle
from unposed3d.asset.lighting import with_materials
from unposed3d.asset.viewing import all_round, to_image
from unposed3d.editing.paint import Color, repaint
from unposed3d.editing.size import resize
from unposed3d.runtime.errors import InputError

TILE = (384, 240)


def edit(
    vehicle: Vehicle, color: Color | None = None, length: float | None = None, size: Sequence[float] | None = None
) -> Vehicle:
    """A copy of the vehicle with other paint, another size, or both.

    Args:
        vehicle: the car to change.
        color: the new paint, as a CSS name, "#rrggbb", or RGB from 0 to 1.
        length: the new length in metres. The car keeps its proportions.
        size: the new length, width and height in metres.

    Raises:
        InputError: with one line that names the cause.
    """
    if length is not None and size is not None:
        raise InputError("give a new length or a whole new size, not both")
    if length is not None:
        size = [side * length / vehicle.length for side in (vehicle.length, vehicle.width, vehicle.height)]
    if color is None and size is None:
        raise InputError("there is nothing to change: give a color, a length or a size")
    if color is not None:
        vehicle = repaint(vehicle, color)
    if size is not None:
        vehicle = resize(vehicle, size)
    vehicle = with_materials(vehicle)
    rows = [torch.cat(list(row), -1) for row in all_round(vehicle, *TILE).chunk(2)]
    return replace(vehicle, preview=to_image(torch.cat(rows, -2)))
