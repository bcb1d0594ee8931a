"""Which splats are paint. Parts are predicted, with ragged edges, so outlines and colours have a say as well."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from unposed3d.asset import Body
from unposed3d.body.parts import Part
from unposed3d.body.splatting import normals_of
from unposed3d.editing.skin import Skin
from unposed3d.geometry import Splats
from unposed3d.geometry.images import blur, ramp
from unposed3d.geometry.patches import beyond_outline, largest_patch

SMOOTHING, DOUBT, WIDEST_DENT = 2.0, 5.0, 12.0  # texels: of the parts' edges, colour's pull on them, and their flaws
SMALLEST_WINDOW = 20  # texels
WINDOW_FRAME = 0.012  # metres
DARK, LIGHT = (0.4, 0.2), (0.4, 0.7)  # values of a paint's strongest channel, between which it becomes each
CONTRAST = (0.08, 0.25)  # distances between two colours, from where they start to tell panels from parts
VIVID = (0.04, 0.09)  # amounts of chroma, from where hue starts to tell paint from trim
OWN_HUE = (0.3, 0.55)  # shares of the paint's saturation, which mark paint in any light
RED = (0.65, 0.75)  # the red of a hue, from where paint can be taken for a tail lamp
FOREIGN_HUE = (0.12, 0.22)  # amounts of another chroma, which mark a reflector or a badge


def paint_mask(splats: Splats, body: Body, skin: Skin, paint: Tensor) -> Tensor:
    """How much of each splat [N] is covered in `paint` [3]."""
    colors, parts = splats.colors.clamp(0, 1), body.parts[skin.shown]
    dark, light = ramp(paint.max(), *DARK), ramp(paint.max(), *LIGHT)
    depth = blur(_depth(_panels(skin, parts)), 1.0) - dark  # dark paint is left as a seal around other parts
    # Dark trim would pass for dark paint. Light paint takes its blurred edges, which would otherwise glint.
    vote = _color_vote(colors[skin.shown].movedim(-1, 0), depth, bias=light / 2).clamp_max(1 - dark)
    lamps = (parts[0] == Part.LAMP).float()
    by_place = ramp(blur(depth + DOUBT * vote, 1.4), -0.7, 0.7) * ramp(blur(lamps, 1.0), 0.5, 0.15)
    by_place *= torch.where(parts == Part.PAINT, 1, ramp(vote, -0.95, -0.5))

    own_hue, foreign_hue = _hues(colors, paint)
    # Glass may mirror a sky of the paint's hue, so deep inside it only the paint's very colour marks a pillar.
    unlike = ramp((colors - paint).norm(dim=1), *CONTRAST)[skin.shown]
    inner_glass = (parts == Part.GLASS) * ramp(-depth, DOUBT, 2 * DOUBT) * unlike
    on_shell = torch.maximum(by_place, own_hue[skin.shown] * (1 - inner_glass))
    # Amid red paint only the middle of a tail lamp is recognized.
    tail_lamps = ramp(blur(lamps * (skin.points[..., 0] < 0), 4.0), 0.05, 0.08) * ramp(_hue(paint)[0], *RED)
    mask = skin.to_splats(on_shell * (1 - tail_lamps), _mirror_caps(splats, body).float())
    return mask * (1 - foreign_hue) * (body.parts != Part.LAMP) * (body.parts != Part.WHEEL)


def _panels(skin: Skin, parts: Tensor) -> Tensor:
    """The painted texels [2, H, W] by their `parts` alone, with clean outlines."""
    painted = (parts == Part.PAINT) | (parts == Part.PLATE)
    cut_out = _windows(skin, parts[0] == Part.GLASS) | _plates(skin, parts[0] == Part.PLATE)
    return (blur(painted.float(), SMOOTHING) > 0.5) & ~cut_out


def _windows(skin: Skin, glass: Tensor) -> Tensor:
    """The side windows, the windscreen and the rear window [H, W], each as the convex outline of its `glass`."""
    glass = blur(glass.float(), SMOOTHING) > 0.6
    (x, y, z), (forwards, sideways, _) = skin.points.unbind(-1), skin.normals.unbind(-1)
    windows = torch.zeros_like(glass)
    for facing, across, up in (
        (sideways > 0.75, x, z),
        ((sideways < 0.55) & (forwards > 0), y, z - x),
        ((sideways < 0.55) & (forwards < 0), y, z + x),
    ):
        pane, places = glass & facing, torch.stack([across, up], -1)
        if pane.sum() >= SMALLEST_WINDOW:
            inside = beyond_outline(places, places[pane]) < WINDOW_FRAME
            windows |= inside & (_depth(pane) > -WIDEST_DENT)
    return windows


def _plates(skin: Skin, labelled: Tensor) -> Tensor:
    """A rectangle [H, W] around each end's largest upright patch of plate. Other such patches are mistakes."""
    (_, y, z), plates = skin.points.unbind(-1), torch.zeros_like(labelled)
    for end in (skin.normals[..., 0] > 0.6, skin.normals[..., 0] < -0.6):
        if (labelled & end).any():
            plate = largest_patch(labelled & end)
            plates |= end & (y <= y[plate].max()) & (z >= z[plate].min()) & (z <= z[plate].max())
    return plates


def _depth(region: Tensor) -> Tensor:
    """How many texels inside the region [..., H, W] each one is; negative outside."""
    if region.ndim > 2:
        return torch.stack([_depth(side) for side in region])
    inside, outside = (torch.from_numpy(ndimage.distance_transform_edt(side)).float() for side in (region, ~region))
    return torch.where(region, inside - 0.5, 0.5 - outside)


def _color_vote(colors: Tensor, depth: Tensor, bias: Tensor) -> Tensor:
    """From 1 where `colors` [3, 2, H, W] are those of the panels nearby, to -1 for those of the other parts."""
    panel, other = (
        blur(colors * sure, DOUBT) / (blur(sure.float(), DOUBT) + 1e-6) for sure in (depth > SMOOTHING, depth < -1)
    )
    contrast = (panel - other).norm(dim=0)
    nearer = ((colors - other).norm(dim=0) - (colors - panel).norm(dim=0)) / (contrast + 1e-6)
    return (2 * (nearer + bias)).clamp(-1, 1) * ramp(contrast, *CONTRAST)


def _mirror_caps(splats: Splats, body: Body) -> Tensor:
    centre, half_extents = body.shape.mirror
    left_side = torch.cat([splats.means[:, :1], splats.means[:, 1:2].abs(), splats.means[:, 2:]], 1)
    in_mirror = ((left_side - centre).abs() < half_extents).all(1)
    return in_mirror & (body.parts == Part.TRIM) & (normals_of(splats)[:, 0] > -0.6)


def _hues(colors: Tensor, paint: Tensor) -> tuple[Tensor, Tensor]:
    """How surely each of `colors` [N, 3] has the paint's hue, and how surely it has another."""
    own = (_chroma(colors) @ _hue(paint)).clamp_min(0)
    saturation = own / (colors.amax(1) + 0.05) * (paint.max() + 0.05) / (_chroma(paint).norm() + 1e-6)
    other = _chroma(colors) - own[:, None] * _hue(paint)
    return ramp(saturation, *OWN_HUE), ramp(other.norm(dim=1), *FOREIGN_HUE)


def _hue(paint: Tensor) -> Tensor:
    """The direction [3] of a paint's chroma: of length 1 if it is vivid, and 0 if it is grey."""
    return F.normalize(_chroma(paint), dim=0) * ramp(_chroma(paint).norm(), *VIVID)


def _chroma(colors: Tensor) -> Tensor:
    return colors - colors.mean(-1, keepdim=True)
