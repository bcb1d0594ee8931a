"""Repainting a vehicle's body, keeping its shading, reflections and panel gaps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from PIL import ImageColor
from scipy.spatial import KDTree
from torch import Tensor

from unposed3d.asset import Body, Vehicle
from unposed3d.body.parts import Part
from unposed3d.body.splatting import normals_of
from unposed3d.geometry import Splats, colors_to_sh
from unposed3d.geometry.images import LUMA, ramp
from unposed3d.runtime.errors import InputError

Color = str | Sequence[float]

UPRIGHT = 0.4  # panels whose normal rises less than this mirror little sky, and show the paint's own colour
LIGHT_PAINT = 0.6  # the brightness above which a darker spot is shade; on darker paint it is mostly reflection
VIVID = (0.04, 0.12)  # amounts of chroma, from where hue starts to tell paint from trim
FOREIGN_HUE = (0.12, 0.22)  # amounts of another chroma, which mark a reflector or a badge
GLOSS = 0.8
SKY_GLOSS, UNDERSIDE_SHADE = 0.25, 0.5  # what black paint shows that white hides, and the other way round
NEIGHBOURS = 20  # splats, which reach about 3 cm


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
    old, new = paint_color(vehicle), _to_rgb(color)
    neighbours = torch.from_numpy(KDTree(splats.means, balanced_tree=False).query(splats.means, NEIGHBOURS)[1])
    cover = _cover(splats, body, old, neighbours)
    cover[torch.cat(vehicle.wheel_splats)] = 0
    sh = splats.sh.clone()
    sh[:, :1].lerp_(colors_to_sh(_in_new_paint(splats, old, new, neighbours)), cover[:, None, None])
    return replace(vehicle, splats=replace(splats, sh=sh), preview=None)


def _in_new_paint(splats: Splats, old: Tensor, new: Tensor, neighbours: Tensor) -> Tensor:
    """Colours [N, 3]: what is darker than the old paint shades the new, and what is brighter lies over it as gloss."""
    colors, rise = splats.colors.clamp(0, 1), normals_of(splats)[:, 2]
    base, lightening = _brightness(old), _brightness(new) - _brightness(old)
    excess = _brightness(colors) - base
    shade = 1 + excess.clamp_max(0) / base.clamp_min(LIGHT_PAINT)
    lost_hue = (1 - 2 * _hue_share(colors, old)).clamp_min(0) * _vividness(old) * ramp(-excess / (base + 0.01), 0, 0.4)
    # Dark paint hides its panel gaps and its form, which lighter paint must show.
    gaps = (1 - (_brightness(colors) + 0.02) / (_brightness(colors)[neighbours].median(1).values + 0.02)).clamp_min(0)
    hidden_shade = (gaps + UNDERSIDE_SHADE * (-rise).clamp_min(0)).clamp_max(1) * lightening.clamp_min(0)
    shade = shade * (1 - lost_hue) * (1 - hidden_shade)
    gloss = GLOSS * excess.clamp_min(0) / (1 - base).clamp_min(LIGHT_PAINT)
    gloss = gloss + SKY_GLOSS * (-lightening).clamp_min(0) * shade * ramp(rise, UPRIGHT / 2, 1)
    return torch.lerp(shade[:, None] * new, torch.ones(3), gloss[:, None].clamp_max(1))


def _cover(splats: Splats, body: Body, old: Tensor, neighbours: Tensor) -> Tensor:
    """How much of each splat is paint [N]. Labels are predicted, so colours have a say at their edges."""
    colors, painted, trim = splats.colors, body.parts == Part.PAINT, body.parts == Part.TRIM
    centre, half_extents = body.shape.mirror
    left_side = torch.cat([splats.means[:, :1], splats.means[:, 1:2].abs(), splats.means[:, 2:]], 1)
    mirror_caps = trim & ((left_side - centre).abs() < half_extents).all(1) & (normals_of(splats)[:, 0] > -0.6)

    paint_nearby = painted[neighbours].float().mean(1)
    by_hue = ramp(_hue_share(colors, old), 0.15, 0.4) * _vividness(old)
    by_tone = ramp(_brightness(colors) / (_brightness(old) + 0.01), 0.35, 0.6) * ramp(_brightness(old), 0.4, 0.6)
    looks_painted = torch.maximum(by_hue, by_tone)
    inside = torch.maximum(ramp(paint_nearby, 0.5, 0.9), looks_painted)  # where colour can't say, edges are feathered
    cover = torch.where(mirror_caps, 1, torch.where(painted, inside, (trim & (paint_nearby > 0)) * looks_painted))

    own_hue = F.normalize(_chroma(old), dim=0) * _vividness(old)
    other_hue = _chroma(colors) - (_chroma(colors) @ own_hue).clamp_min(0)[:, None] * own_hue
    return cover * (1 - ramp(other_hue.norm(dim=1), *FOREIGN_HUE))


def _brightness(colors: Tensor) -> Tensor:
    return colors @ torch.tensor(LUMA)


def _chroma(colors: Tensor) -> Tensor:
    return colors - colors.mean(-1, keepdim=True)


def _vividness(paint: Tensor) -> Tensor:
    return ramp(_chroma(paint).norm(), *VIVID)


def _hue_share(colors: Tensor, paint: Tensor) -> Tensor:
    """1 for as much of the paint's hue as it has itself, and 0 for grey."""
    return (colors @ _chroma(paint) / (_chroma(paint).square().sum() + 1e-6)).clamp_min(0)


def _to_rgb(color: Color) -> Tensor:
    try:
        rgb = (
            torch.tensor(ImageColor.getcolor(color.strip(), "RGB")) / 255
            if isinstance(color, str)
            else torch.tensor(color)
        )
        if rgb.shape == (3,) and ((rgb >= 0) & (rgb <= 1)).all():
            return rgb.float()
    except (TypeError, ValueError):
        pass
    raise InputError(f"{color!r} is not a colour: give a CSS name such as navy, '#rrggbb', or RGB from 0 to 1")
