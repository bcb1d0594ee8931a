"""Telling a car's paint from the light on it.

Paint is the same all over a panel. Light darkens it by a factor and lays a grey veil over it, in bands that run along
the car. What that can't explain is another paint or a fitting; what crosses the bands is a gap, a handle or lettering.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from unposed3d.body.skin import Skin, depth_in, local_mean, smoothed, weighted_median
from unposed3d.geometry.color import to_linear
from unposed3d.geometry.images import ramp

UPRIGHT = 0.4  # panels whose normal rises less than this mirror little sky, and show the paint's own colour
VEIL = 0.022  # the light that such a panel mirrors even so
CAST = (0.06, 0.14)  # amounts of chroma, from what the light lends a grey paint to what is the paint's own
SHADE = (0.5, 0.32)  # shares of the paint's brightness, from the deepest shade to a darker material
GLARE = (0.45, 0.6)  # rises of the weakest channel, from the strongest veil to a lighter material
GLINT = (0.16, 0.3)  # the same over the paint just around, from a reflection to chrome
OWN_HUE = (0.18, 0.4)  # shares of a vivid paint's saturation, which mark it in any light
FOREIGN_HUE = (0.12, 0.22)  # amounts of another chroma, which mark another material
SPILL = 5.0  # texels by which paint may reach past its label
SMALLEST_PANEL = 5  # texels from its middle to its edge, for a patch to be another paint
BAND = 31  # texels along the car; what is longer is a reflection or a crease
BOLD = (0.045, 0.09)  # mean log differences from a band, from speckle to a fitting
GAP_DEPTH, FITTING_DEPTH = 5.0, 3.0  # powers of the photos' darkening; a gap is narrower and deeper than they show it
TILT = (1.1, 4.2)  # radians that a crease turns up for each log brightening, of dark paint and of pale
MOST_TILT = 0.3


@dataclass(frozen=True, eq=False)
class Paintwork:
    """Shares are [N], one for each splat."""

    color: Tensor  # [3], the main paint's base colour
    main: Tensor  # the share in that paint
    other: Tensor  # the share in other paints
    other_colors: Tensor  # [N, 3], their base colours
    grooves: Tensor  # the share that is a gap
    tilt: Tensor  # radians by which a crease faces up


def metal_of(paint: Tensor) -> Tensor:
    """How metallic paints of base colours [..., 3] usually are: silver very, colours a little, white and black not."""
    value = paint.amax(-1)
    return torch.lerp(0.7 * ramp(value, 0.6, 0.48), torch.tensor(0.3), ramp(paint.amin(-1) / (value + 1e-6), 0.7, 0.3))


def base_color_of(photographed: Tensor) -> Tensor:
    """The base colour [3] of a paint that upright panels show as this sRGB."""
    chroma = _chroma(photographed)
    own = ramp(chroma.norm() / (0.35 + photographed.max()), *CAST)
    linear = to_linear(photographed - (1 - own) * 0.85 * chroma)
    # Cameras pull pale cars and black ones towards grey.
    grey = linear * (0.22 + 0.7 * ramp(linear.max(), 0.045, 0.12) + 0.55 * ramp(linear.max(), 0.1, 0.3))
    return torch.lerp(grey, (1.2 * linear - VEIL).maximum(0.2 * linear), own).clamp(0.003, 0.8)


def find_paintwork(skin: Skin, colors: Tensor, labelled: Tensor, barred: Tensor) -> Paintwork:
    """From the splats' `colors` [N, 3], and which of them [N] are `labelled` as paint or `barred` from being it."""
    image, panels = skin.image(colors), smoothed(skin.image((labelled & ~barred)[:, None].float())[0], 1.0) > 0.5
    rise = skin.normals[..., 2].expand_as(panels)
    upright = panels * (1e-3 + (rise.abs() < UPRIGHT) * ramp(skin.points[..., 2], 0.35, 0.6)) + 1e-9
    seen = weighted_median(image.flatten(1).T[::3], upright.flatten()[::3])

    plain = panels * _explained(image.movedim(0, -1), seen, rise)
    around = local_mean(image, plain + 1e-4, 4.0)
    around = local_mean(image, plain * ramp((image - around).norm(dim=0), 0.25, 0.05) + 1e-4, (2.5, 6.0))
    depth = torch.stack([depth_in(side) for side in panels])
    own_around = skin.at_splats(around)
    own_rise, own_depth, broad_panel = skin.at_splats(torch.stack([rise, depth, smoothed(plain, 6.0)])).T
    own_hue = _hues(colors, seen)[0]
    # Dark trim would pass for dark paint, so only a colour that stands out claims what isn't labelled.
    alike = ramp((colors - own_around).norm(dim=1), 0.3, 0.15) * ramp(seen.max(), 0.3, 0.45)
    spilt = torch.maximum(alike * ramp(own_depth, -SPILL, 1 - SPILL), own_hue)
    glint = ramp((colors - own_around).amin(1), *GLINT) * ramp(own_rise, 0.75, 0.55) * (1 - own_hue)
    main = torch.maximum(ramp(own_depth, -1, 1), spilt) * _explained(colors, seen, own_rise) * (1 - glint)
    # Photos only graze a bonnet or a roof, so a small mark on one is a mistake.
    main = main.maximum(ramp(own_rise, 0.75, 0.85) * ramp(broad_panel, 0.6, 0.7))
    main = torch.where(skin.holds, main, own_hue.maximum(ramp((colors - seen).norm(dim=1), 0.45, 0.3))) * ~barred

    other_image, is_other = _other_paints(image, panels & (plain < 0.5))
    other = skin.at_splats(is_other[None])[:, 0] * skin.holds * ~barred * (1 - main)
    grooves, tilt = _relief(skin, colors, torch.lerp(around, image, ramp(depth, 1, 3)), plain, seen)
    return Paintwork(base_color_of(seen), main, other, skin.at_splats(other_image), grooves, tilt)


def _explained(colors: Tensor, paint: Tensor, rise: Tensor) -> Tensor:
    """How surely `colors` [..., 3] are the `paint` [3] in some light, where the normal has this `rise`."""
    skyward, (own_hue, foreign_hue) = rise.clamp_min(0), _hues(colors, paint)
    shade = (colors.amax(-1) + 0.03) / (paint.max() + 0.03)
    darker = ramp(shade, *SHADE) * ramp(paint.max(), 0.25, 0.4) * (1 - own_hue * ramp(shade, 0.1, 0.25))
    lighter = ramp(colors.amin(-1) - paint.min() - 0.15 * skyward, *GLARE)
    greyer = _hue(paint).norm() * (1 - own_hue) * ramp(skyward, 0.8, 0.5).maximum(ramp(shade, 1.0, 0.8))
    return (1 - darker) * (1 - lighter) * (1 - greyer) * (1 - foreign_hue)


def _other_paints(image: Tensor, unexplained: Tensor) -> tuple[Tensor, Tensor]:
    """A flat base colour [3, 2, H, W] for each broad patch of `unexplained` panel, and where those are [2, H, W]."""
    colors, found = torch.zeros_like(image), torch.zeros_like(unexplained)
    for side, region in enumerate(unexplained):
        patches, count = ndimage.label(depth_in(depth_in(region) > SMALLEST_PANEL) > -SMALLEST_PANEL - 2)
        for patch in (torch.from_numpy(patches == number + 1) for number in range(count)):
            median = image[:, side][:, patch & region].median(1).values
            colors[:, side][:, depth_in(patch) > -2] = base_color_of(median)[:, None]
            found[side] |= patch & ((image[:, side] - median[:, None, None]).norm(dim=0) < 0.35)
    return colors, found


def _relief(skin: Skin, colors: Tensor, image: Tensor, plain: Tensor, paint: Tensor) -> tuple[Tensor, Tensor]:
    """Each splat's groove and tilt. A crease is a band that both sides have; what faces up is lighter."""
    tone, own_tone = (image.amax(0) + 0.2).log(), (colors.amax(1) + 0.2).log()
    bands = torch.from_numpy(ndimage.median_filter(tone, (1, 1, BAND)))
    pale = float(ramp(paint.min(), 0.3, 0.8))  # which mirrors little, so that more of what shows on it is form
    # A gap goes on from row to row, and a handle or a badge is bold. The speckle of mirrored trees is neither.
    lines = ndimage.maximum_filter1d(ndimage.black_tophat(tone, (1, 1, 5)), 3)
    gaps = ramp(smoothed(torch.from_numpy(ndimage.median_filter(lines, (1, 11, 1))), (2.0, 0.7)), 0.015, 0.04)
    bold = ramp(smoothed((tone - bands).square(), 2.0).sqrt() * (1 + 2 * pale), *BOLD)
    upright = ramp(skin.normals[..., 2], 0.9, 0.6)
    kept = torch.maximum(GAP_DEPTH * gaps, FITTING_DEPTH * bold * ramp(paint.max(), 0.1, 0.45)) * upright
    long = local_mean(bands, plain + 1e-4, (1.0, 20 - 13 * pale))
    creases = (long - local_mean(long, plain + 1e-4, (6.0, 0.0))).mean(0) * upright
    creases *= pale + (1 - pale) * ramp(skin.normals[..., 1], 0.5, 0.9)  # at the ends, reflections don't run in bands
    creases = creases * (TILT[0] + (TILT[1] - TILT[0]) * pale)
    maps = torch.stack([bands, kept, bold * upright, creases.expand_as(bands)])
    own_bands, own_kept, own_bold, own_creases = skin.at_splats(maps).T
    grooves = 1 - (own_kept * (own_tone - own_bands).clamp_max(0)).exp()
    tilt = own_creases + (0.15 + pale) * TILT[0] * own_bold * (own_tone - own_bands)
    return grooves * skin.holds, MOST_TILT * (tilt / MOST_TILT).tanh() * skin.holds


def _hues(colors: Tensor, paint: Tensor) -> tuple[Tensor, Tensor]:
    """How surely each of `colors` [..., 3] has the paint's hue, and how surely it has another."""
    own = (_chroma(colors) @ _hue(paint)).clamp_min(0)
    saturation = own / (colors.amax(-1) + 0.05) * (paint.max() + 0.05) / (_chroma(paint).norm() + 1e-6)
    other = _chroma(colors) - own[..., None] * _hue(paint)
    return ramp(saturation, *OWN_HUE), ramp(other.norm(dim=-1), *FOREIGN_HUE)


def _hue(paint: Tensor) -> Tensor:
    """The direction [3] of a paint's chroma: of length 1 if it is vivid, and 0 if it is grey."""
    return F.normalize(_chroma(paint), dim=0) * ramp(_chroma(paint).norm(), *CAST)


def _chroma(colors: Tensor) -> Tensor:
    return colors - colors.mean(-1, keepdim=True)
