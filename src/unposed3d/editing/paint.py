"""Repainting a vehicle: its materials get the new paint, and its splats show that paint in the studio's light."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from PIL import ImageColor
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.asset.lighting import colors_seen, materials_of, surfels_of, usual_sight
from unposed3d.body.materials import Materials
from unposed3d.body.paintwork import UPRIGHT, metal_of
from unposed3d.body.parts import Part
from unposed3d.body.skin import areas_of, weighted_median
from unposed3d.body.splatting import normals_of
from unposed3d.geometry import Splats, colors_to_sh
from unposed3d.render.shading import developed, undeveloped
from unposed3d.render.skies import preset
from unposed3d.runtime.errors import InputError

Color = str | Sequence[float]

DIMMEST, BRIGHTEST = 0.06, 0.88  # the range of a real paint's channels, which leaves room for shade and gloss
BASE_COLORS = (0.002, 0.9)
SAMPLES = 4000  # splats on which the base colour is matched


def paint_color(vehicle: Vehicle) -> Tensor:
    """The paint's RGB [3] as the photos show it on upright panels. Without a body, that of the whole car."""
    splats = vehicle.splats[_upright_panels(vehicle)]
    return weighted_median(splats.colors, areas_of(splats)).clamp(0, 1)


def _upright_panels(vehicle: Vehicle) -> Tensor:
    """The indices of their splats, or of all if there are none."""
    panels = torch.ones(len(vehicle.splats), dtype=torch.bool)
    if vehicle.body:
        upright = (vehicle.body.parts == Part.PAINT) & (normals_of(vehicle.splats)[:, 2].abs() < UPRIGHT)
        panels = upright if upright.any() else panels
    return panels.nonzero()[:, 0]


def repaint(vehicle: Vehicle, color: Color) -> Vehicle:
    """The vehicle in another paint, and without its preview. Glass, lamps, plates and wheels don't change."""
    body, splats = vehicle.body_for("repainting"), vehicle.splats
    materials = materials_of(vehicle)
    materials = _in_paint(materials, _base_color_for(vehicle, materials, _as_photographed(_to_rgb(color))))
    painted, sh = (materials.paint > 1e-3).nonzero()[:, 0], splats.sh.clone()
    colors = colors_to_sh(developed(_in_studio(splats, materials, painted)))
    sh[painted, :1] = sh[painted, :1].lerp(colors, materials.paint[painted, None, None])
    return replace(vehicle, splats=replace(splats, sh=sh), body=replace(body, materials=materials), preview=None)


def _in_paint(materials: Materials, paint: Tensor) -> Materials:
    base_color = torch.addr(materials.base_color, materials.paint, paint - materials.paint_color).clamp(0, 1)
    metal = (materials.metal + materials.paint * (metal_of(paint) - metal_of(materials.paint_color))).clamp(0, 1)
    return replace(materials, base_color=base_color, metal=metal, paint_color=paint)


def _in_studio(splats: Splats, materials: Materials, indices: Tensor) -> Tensor:
    surfels = surfels_of(materials)[indices]
    return colors_seen(surfels, splats[indices], usual_sight(surfels.normals), preset("studio"))


def _base_color_for(vehicle: Vehicle, materials: Materials, shown: Tensor) -> Tensor:
    """The base colour [3] with which upright panels show this RGB. Their light is nearly in proportion to it."""
    panels = _upright_panels(vehicle)
    panels, wanted = panels[:: len(panels) // SAMPLES + 1], undeveloped(shown)
    paint, areas = wanted.clamp(*BASE_COLORS), areas_of(vehicle.splats[panels])
    for _ in range(5):
        found = weighted_median(_in_studio(vehicle.splats, _in_paint(materials, paint), panels), areas)
        paint = (paint + wanted - found).clamp(*BASE_COLORS)
    return paint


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
