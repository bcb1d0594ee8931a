"""A car's windows, as clean outlines. Parts are predicted, with ragged edges, so colours have a say as well."""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from unposed3d.body.skin import Skin, depth_in, local_mean, smoothed
from unposed3d.geometry.images import ramp
from unposed3d.geometry.patches import beyond_outline, largest_patch

SNAPS, SNAP_REACH = 4, 3.5  # times that an edge may follow the colours, and texels each time
CONTRAST = (0.05, 0.16)  # distances between two colours, from where they start to tell glass from its surroundings
SMALLEST_PANE, WIDEST_DENT = 40, 14  # texels
FAR = 0.1  # metres from an edge, past which the distance doesn't matter
BRIGHT_FRAME = 0.13  # over what lies on both sides of it
TWO_DOORS = 1.45  # metres of side window, from which a pillar stands in it
PILLAR_PLACE, PILLAR_WIDTH = (0.5, 0.07), 0.11  # its usual share of the way back and σ of that, and metres


@dataclass(frozen=True, eq=False)
class Windows:
    """Images of the left side, which the right one mirrors."""

    depth: Tensor  # [H, W], metres inside a window's outline; negative outside
    pillar: Tensor  # [H, W], metres inside the black pillar between the doors
    chrome: Tensor  # [H, W], 1 around side windows whose frames are bright
    normals: Tensor  # [H, W, 3], of evenly curved panes


def find_windows(skin: Skin, colors: Tensor, glass: Tensor) -> Windows:
    """From the skin's `colors` [3, H, W], and the share [H, W] of each texel that is labelled as glass."""
    glass = _snapped(smoothed(glass, 1.5) > 0.5, colors)
    (x, y, z), (forwards, sideways, _) = skin.points.unbind(-1), skin.normals.unbind(-1)
    depth, pillar, normals = torch.full_like(x, -FAR), torch.full_like(x, -FAR), skin.normals.clone()
    chrome = torch.zeros_like(x)
    for is_side, facing, across, up in (
        (True, sideways > 0.72, x, z),
        (False, (sideways < 0.6) & (forwards > 0), y, (z - x) / 2**0.5),
        (False, (sideways < 0.6) & (forwards < 0), y, (z + x) / 2**0.5),
    ):
        if (glass & facing).sum() < SMALLEST_PANE:
            continue
        pane = glass & facing if is_side else largest_patch(glass & facing)
        if not is_side:  # a screen's edges bow with it
            up = up - _bow(y[pane], up[pane]) * y.square()
        near, places = depth_in(pane) > -WIDEST_DENT, torch.stack([across, up], -1)
        corners = places[pane] if is_side else torch.cat([places[pane], places[pane] * torch.tensor([-1, 1])])
        inside = torch.full_like(x, -FAR)
        inside[near] = -beyond_outline(places[near], corners).clamp(-FAR, FAR)
        own = inside > depth
        normals[own] = _evenly_curved(skin, pane, is_side)[own]
        depth, chrome = depth.maximum(inside), chrome * ~own
        if is_side:
            chrome = own.float() * _is_framed(colors, inside)
        if is_side and x[pane].max() - x[pane].min() > TWO_DOORS:
            pillar[near] = PILLAR_WIDTH / 2 - (x[near] - _pillar_place(x, colors.mean(0), pane)).abs()
    return Windows(smoothed(depth, 1.2), pillar.clamp_min(-FAR), chrome, normals)


def _snapped(glass: Tensor, colors: Tensor) -> Tensor:
    """The region [H, W] with its edges moved to where the colours change."""
    for _ in range(SNAPS if glass.any() else 0):
        depth = depth_in(glass)
        inside, outside = (local_mean(colors, sure, 5.0) for sure in (depth > 1, depth < -SNAP_REACH))
        contrast = (inside - outside).norm(dim=0)
        nearer = ((colors - outside).norm(dim=0) - (colors - inside).norm(dim=0)) / (contrast + 1e-6)
        vote = (2 * nearer).clamp(-1, 1) * ramp(contrast, *CONTRAST)
        glass = smoothed(depth.clamp(-2 * SNAP_REACH, 2 * SNAP_REACH) + SNAP_REACH * vote, 1.5) > 0
    return glass


def _bow(across: Tensor, up: Tensor) -> Tensor:
    """The k with which `up` [N] best follows k × `across`²."""
    spread, joint = torch.stack([across.square(), up]).cov()[0]
    return joint / (spread + 1e-5)


def _evenly_curved(skin: Skin, pane: Tensor, is_side: bool) -> Tensor:
    """Normals [H, W, 3] that change linearly over the pane, as near to the shell's as can be."""
    points, normals = skin.points[pane], skin.normals[pane]
    if not is_side:
        points, normals = (torch.cat([values, values * torch.tensor([1, -1, 1])]) for values in (points, normals))
    middle = points.mean(0)
    axes = torch.linalg.eigh((points - middle).T.cov())[1][:, 1:]
    terms = F.pad((points - middle) @ axes, (0, 1), value=1)
    slopes = torch.linalg.solve(terms.T @ terms + 1e-3 * torch.eye(3), terms.T @ normals)
    return F.normalize(F.pad((skin.points - middle) @ axes, (0, 1), value=1) @ slopes, dim=-1)


def _is_framed(colors: Tensor, depth: Tensor) -> bool:
    """Whether a thin bright line runs along most of a window's outline."""
    lines = ndimage.maximum_filter1d(ndimage.white_tophat(colors.amin(0), (5, 1)), 7, axis=0)
    outline = depth.abs() < 0.01
    return bool(outline.any() and torch.from_numpy(lines)[outline].median() > BRIGHT_FRAME)


def _pillar_place(x: Tensor, tone: Tensor, pane: Tensor) -> Tensor:
    """The x near the side windows' middle with the most upright edges."""
    edges = smoothed(torch.gradient(tone, dim=1)[0], (3.0, 0.0)).abs()[pane]
    back = torch.linspace(0.3, 0.7, 41)
    tried = torch.lerp(x[pane].max(), x[pane].min(), back)
    covers = ramp((x[pane] - tried[:, None]).abs(), 0.7 * PILLAR_WIDTH, 0.3 * PILLAR_WIDTH)
    usual = (-((back - PILLAR_PLACE[0]) / PILLAR_PLACE[1]).square() / 2).exp()
    return tried[(usual * (covers @ edges / (covers.sum(1) + 1) + 0.002)).argmax()]
