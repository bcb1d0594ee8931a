"""Repainting a vehicle's body, keeping its shading, reflections and panel gaps."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from PIL import ImageColor
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.body.parts import Part
from unposed3d.body.splatting import normals_of
from unposed3d.editing.finish import refinished
from unposed3d.editing.paint_mask import paint_mask
from unposed3d.editing.skin import Skin
from unposed3d.geometry import colors_to_sh
from unposed3d.runtime.errors import InputError

Color = str | Sequence[float]

UPRIGHT = 0.4  # panels whose normal rises less than this mirror little sky, and show the paint's own colour
DIMMEST, BRIGHTEST = 0.06, 0.88  # the range of a real paint's channels, which leaves room for shade and gloss


def paint_color(vehicle: Vehicle) -> Tensor:
    """The paint's RGB [3] as the photos show it on upright panels. Without a body, that of the whole car."""
    colors = vehicle.splats.colors
    if vehicle.body:
        panels = (vehicle.body.parts == Part.PAINT) & (normals_of(vehicle.splats)[:, 2].abs() < UPRIGHT)
        colors = colors[panels] if panels.any() else colors
    return colors.median(0).values.clamp(0, 1)


def repaint(vehicle: Vehicle, color: Color) -> Vehicle:
    """The vehicle in another paint, and without its preview. Glass, lamps, plates and wheels don't change."""
    body, splats = vehicle.body_for("repainting"), vehicle.splats
    old, new = paint_color(vehicle), _as_photographed(_to_rgb(color))
    skin = Skin.of(body.shape, splats)
    mask = paint_mask(splats, body, skin, old)
    sh = splats.sh.clone()
    sh[:, :1].lerp_(colors_to_sh(refinished(splats, skin, mask, old, new)), mask[:, None, None])
    return replace(vehicle, splats=replace(splats, sh=sh), preview=None)


def _as_photographed(rgb: Tensor) -> Tensor:
    return (rgb * BRIGHTEST / rgb.max().clamp_min(BRIGHTEST)).clamp_min(DIMMEST)


def _to_rgb(color: Color) -> Tensor:
    with suppress(TypeError, ValueError, RuntimeError):
        if isinstance(color, str):
            css = re.sub(r"^(?=[0-9a-f]{6}$)", "#", color.strip().lower())  # a shell drops what follows a bare #
            rgb = torch.tensor(ImageColor.getcolor(css, "RGB")) / 255
        else:
            rgb = torch.as_tensor(color).float()
        if rgb.shape == (3,) and ((rgb >= 0) & (rgb <= 1)).all():
            return rgb
    raise InputError(f"{color!r} is not a colour: give a CSS name such as navy, '#rrggbb', or RGB from 0 to 1")
