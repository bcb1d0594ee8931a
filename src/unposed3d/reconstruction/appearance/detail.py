"""Spends splats where the detail is: a texel on an edge becomes four or nine, which show the photo's finer detail."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import Surface, grid, to_splats
from unposed3d.body.splatting import INSET, splat_parts, texel_values
from unposed3d.body.surface import ATLAS_HEIGHT, ATLAS_WIDTH, SHELL_WIDTH, WHEEL_TEXELS, WHEELS
from unposed3d.geometry import Cameras, Splats, colors_to_sh
from unposed3d.geometry.images import blur, pixel_centres, ramp, sample
from unposed3d.geometry.views import View
from unposed3d.model.blender import AppearancePrior, Draft, Painting
from unposed3d.reconstruction.appearance.evidence import Evidence
from unposed3d.reconstruction.shape.camera_corrections import metres_per_pixel

MOST_SPLATS = 290_000
MOST_SPLITS = 3  # along each side of a texel
FINEST_SHARE = 0.55  # of the added splats that may go to texels split the most
VISIBLE_STEP = 0.1  # between a texel's colour and its neighbours'
FINE_PIXEL = 0.0055  # metres; a coarser photo has nothing to show in the smallest splats
SQUARELY_SEEN = (0.2, 0.6)  # qualities
TEXEL_BLUR = 0.006  # metres; a photo's detail is what the atlas loses by this blur


@dataclass(frozen=True)
class PaintedAtlas:
    """A painted atlas, with what it was painted from."""

    surface: Surface
    painting: Painting
    draft: Draft
    prior: AppearancePrior
    seen: Evidence
    views: Sequence[View]  # at their common exposure
    best_view: Tensor  # [2, 1, H, W], the number of the view that saw each texel best
    wheels: Tensor  # their part of the atlases, MOST_SPLITS times as fine
    pixel: float  # metres, in the sharpest photo
    light: float  # how dim the photos are, from 1 down


@dataclass(frozen=True)
class DetailedSplats:
    splats: Splats
    parts: Tensor  # [N], uint8
    copied: Tensor  # [N], the share of each one's colour that its own side's photos gave, where they saw it squarely


def _splits(surface: Surface, painting: Painting, sharp: Tensor, room: int) -> Tensor:
    """Into how many each texel [N] is split along a side. Only `sharp` ones [2, 1, H, W] get the most."""
    layers = torch.cat([painting.texture.detach(), 0.3 * painting.parts.detach().expand(2, -1, -1, -1)], 1)
    down, across = (layers.diff(dim=axis).abs().amax(1, keepdim=True) for axis in (2, 3))
    steps = torch.maximum(F.pad(down, (0, 0, 0, 1)), F.pad(across, (0, 1)))
    contrast = texel_values(surface, F.avg_pool2d(F.max_pool2d(steps, 3, 1, 1), 3, 1, 1))[:, 0]
    order = contrast.argsort(descending=True)[: int((contrast > VISIBLE_STEP).sum())]
    finest = order[texel_values(surface, sharp)[order, 0]][: int(FINEST_SHARE * room) // (MOST_SPLITS**2 - 1)]
    splits = torch.ones(len(contrast), dtype=torch.long).index_fill_(0, finest, MOST_SPLITS)
    room -= len(finest) * (MOST_SPLITS**2 - 1)
    return splits.index_fill_(0, order[splits[order] == 1][: room // 3], 2)


def _children(splits: Tensor) -> tuple[Tensor, Tensor]:
    """Each small splat's parent [M], and its offset [M, 2] from that one's centre in columns and rows."""
    parents, offsets = [], []
    for count in range(2, MOST_SPLITS + 1):
        chosen = (splits == count).nonzero()[:, 0]
        parents.append(chosen.repeat_interleave(count**2))
        offsets.append((pixel_centres(count, count).view(-1, 2) / count - 0.5).repeat(len(chosen), 1))
    return torch.cat(parents), torch.cat(offsets)


def _read_sides(atlas: Tensor, sides: Tensor, places: Tensor, mode: str) -> Tensor:
    """Values [M, C] of `atlas` [2, C, H, W] at `places` [M, 2], in its own texels."""
    height = atlas.shape[2]
    column, row = places.T
    places = torch.stack([column, row.clamp(0.5, height - 0.5) + sides * height], -1)
    return sample(atlas.transpose(0, 1).flatten(1, 2), places, mode=mode).T


def _fine_detail(view: View) -> Tensor:
    return (view.image - blur(view.image, TEXEL_BLUR / metres_per_pixel(view.camera))) * (blur(view.mask, 1.5) > 0.95)


def _photographed_detail(views: Sequence[View], points: Tensor, numbers: Tensor, shares: Tensor) -> Tensor:
    """[M, 3], from `points` [2, M, 3] and their mirror images, each in its numbered view [2, M]."""
    detail = torch.zeros_like(points)
    for number, view in enumerate(views):
        shown = (numbers == number) & (shares > 0.02)
        if shown.any():
            detail[shown] = sample(_fine_detail(view), view.camera.project(points[shown])[0]).T
    return (detail * shares[..., None]).sum(0)


def _wheel_detail(wheels: Tensor, texture: Tensor, sides: Tensor, places: Tensor) -> Tensor:
    """What the finer picture of the `wheels` adds [M, 3], at the brightness that the `texture` gives them."""
    plain = F.avg_pool2d(wheels, MOST_SPLITS)
    layers = torch.cat([plain, texture[WHEELS].detach() / (plain + 1e-3)], 1)
    smooth, gain = F.interpolate(layers, scale_factor=MOST_SPLITS, mode="bicubic").chunk(2, 1)
    local = MOST_SPLITS * (places - torch.tensor([SHELL_WIDTH, 0]))
    on_wheel = (places[:, :1] > SHELL_WIDTH) & (places[:, 1:] < 2 * WHEEL_TEXELS)
    return _read_sides((wheels - smooth) * gain, sides, local, "bilinear") * on_wheel


def detailed_splats(work: PaintedAtlas, within: Cameras | None = None) -> DetailedSplats:
    """The colours are differentiable. With a camera, only the texels in its view are split."""
    surface, painting, views, wheels = work.surface, work.painting, work.views, work.wheels
    whole, odds = to_splats(surface, painting.texture), painting.parts.detach()
    pixels = torch.tensor([metres_per_pixel(view.camera) for view in views])
    sharp = (pixels.min() < FINE_PIXEL) & (painting.copied.sum(1, keepdim=True) > 0.5)
    sharp[WHEELS] = pixels.min() < FINE_PIXEL
    splits = _splits(surface, painting, sharp, MOST_SPLATS - len(whole))
    if within is not None:
        pixel, size = within.project(whole.means[: len(splits)])[0], torch.tensor([within.width, within.height])
        splits[((pixel / size - 0.5).abs() > 0.6).any(1)] = 1

    parents, offsets = _children(splits)
    sides, texels = parents // len(surface.texels), surface.texels[parents % len(surface.texels)]
    points, across, down, normals = (
        values.view(-1, 3)[texels] for values in (surface.points, surface.across, surface.down, surface.normals)
    )
    mirroring = torch.where(sides[:, None] == 1, grid.MIRROR, 1)
    points = (points + offsets[:, :1] * across + offsets[:, 1:] * down) * mirroring
    shrink = 1 / splits[parents, None]
    places = torch.stack([texels % ATLAS_WIDTH, texels // ATLAS_WIDTH], -1) + 0.5 + offsets
    places[:, 0].sub_(offsets[:, 0] * ((places[:, 0] - SHELL_WIDTH).abs() < 2))  # or two charts would mix

    both = torch.stack([sides, 1 - sides]) * ATLAS_HEIGHT * ATLAS_WIDTH + texels
    shares = texel_values(surface, painting.copied)[parents].T * work.seen.quality.flatten()[both]
    colors = (
        _read_sides(painting.texture, sides, places, "bicubic")
        + _photographed_detail(views, grid.both_sides(points), work.best_view.flatten()[both], shares)
        + _wheel_detail(wheels, painting.texture, sides, places)
    )
    small = replace(
        whole[parents],
        means=points - INSET * normals * mirroring,
        scales=whole.scales[parents] * F.pad(shrink.expand(-1, 2), (0, 1), value=1),
        sh=colors_to_sh(colors.clamp(0, 1)),
    )

    kept = (F.pad(splits, (0, len(whole) - len(splits)), value=1) == 1).nonzero()[:, 0]
    parts = splat_parts(surface, odds.max(0).indices, len(whole))[kept], sample(odds, places).max(0).indices.byte()
    copied = texel_values(surface, painting.copied * ramp(work.seen.quality, *SQUARELY_SEEN))[:, 0]
    copied = F.pad(copied, (0, len(whole) - len(splits)))
    return DetailedSplats(
        Splats.concatenate([whole[kept], small]), torch.cat(parts), copied[torch.cat([kept, parents])]
    )
