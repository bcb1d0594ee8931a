"""The appearance model: a U-Net on the atlas whose coarsest level is the paper's texture blocks, then a blender."""

from __future__ import annotations

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.body import Surface
from unposed3d.body.parts import Part
from unposed3d.body.surface import ATLAS_HEIGHT, ATLAS_WIDTH
from unposed3d.model.blender import Blender, Draft
from unposed3d.model.config import ModelConfig
from unposed3d.model.layers import Conv, Residual, learned
from unposed3d.model.texture_blocks import TextureBlocks
from unposed3d.runtime.devices import on_own_device

COARSEST = 16  # texels across a cell of the attention level
GEOMETRY_CHANNELS = 8
PLACE_CHANNELS = 8


def describe_surface(surface: Surface) -> Tensor:
    """The painter's view of a car's geometry [GEOMETRY_CHANNELS, H / 2, W / 2]. It starts with x, y and z."""
    shape = surface.shape
    x, y, z = surface.points.unbind(-1)
    places = torch.stack([3 * x / shape.size[0], 2 * y - 1, 2 * (z - 0.8), 3 * (z - shape.mirror[0, 2])])
    return F.avg_pool2d(torch.cat([places, 1.5 * surface.normals.movedim(-1, 0), surface.exists[None]]), 2)


class Painter(nn.Module):
    """Paints one car at a time. Its draft chooses an archetype, and `blender` finishes it."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        widths = config.painter_widths
        finest, *_, middle, coarsest = widths
        self.places = learned(1, ATLAS_HEIGHT // 2, ATLAS_WIDTH // 2, PLACE_CHANNELS)
        self.stem = Conv(2 * 4 * 4 + GEOMETRY_CHANNELS + PLACE_CHANNELS, finest, size=1)
        self.downs = nn.ModuleList(
            nn.Sequential(
                Residual(fine) if fine > finest else nn.Sequential(Conv(fine, fine, gain=1.4), nn.ReLU(True)),
                Conv(fine, coarse, size=2, stride=2),
            )
            for fine, coarse in pairwise(widths)
        )
        self.find_paint = Conv(middle, 1, size=1, gain=0.1)
        self.cells = learned(1, (ATLAS_HEIGHT // COARSEST) * (ATLAS_WIDTH // COARSEST), coarsest)
        self.embed_features = nn.Sequential(nn.Dropout(0.2), nn.Linear(config.encoder_width, coarsest))
        self.embed_paint = nn.Linear(3, coarsest)
        self.texture = TextureBlocks(coarsest, config.heads, config.painter_blocks, residual=True)
        self.norm = nn.LayerNorm(coarsest)
        self.ups = nn.ModuleList(Conv(coarse, fine, size=1) for fine, coarse in pairwise(widths))
        self.merges = nn.ModuleList(Residual(width) for width in widths[:-1])
        self.fine_head = Conv(finest, 4 * 4, size=1, gain=0.05)  # colour and paint cover of 2 × 2 texels
        self.smooth_head = Conv(finest, 4 + 3 + len(Part), size=1, gain=0.05)  # blending, tone, parts
        self.blender = Blender(finest)

    @on_own_device
    def forward(self, colors: Tensor, quality: Tensor, geometry: Tensor, lifted: Tensor, patches: Tensor) -> Draft:
        """From evidence [2, 3 or 1, H, W], `describe_surface`, and the encoder's tokens.

        Those come twice: `lifted` onto the atlas's cells [cells, C], and as all the views' `patches` [N, C].
        """
        seen = torch.cat([(3 * colors - 1.2) * (8 * quality).clamp_max(1), 2 * quality], 1).flatten(0, 1)
        inputs = torch.cat([F.pixel_unshuffle(seen, 2), geometry, 20 * self.places[0].movedim(-1, 0)])
        levels = [self.stem(inputs[None].contiguous(memory_format=torch.channels_last))]
        for down in self.downs:
            levels.append(down(levels[-1]))

        paint = self._paint(levels[-2], colors, quality)
        coarsest = levels.pop()
        tokens = coarsest.flatten(2).mT + 20 * self.cells + 0.5 * self.embed_features(lifted)
        points = F.avg_pool2d(geometry[:3], COARSEST // 2).flatten(1).T / 3
        z_patch = F.layer_norm(self.embed_features(patches[None]), tokens.shape[-1:])
        tokens = self.norm(self.texture(tokens + self.embed_paint(3 * paint - 1.2), points, z_patch))
        maps = tokens.unflatten(1, coarsest.shape[2:]).permute(0, 3, 1, 2)
        for up, merge, skip in reversed(list(zip(self.ups, self.merges, levels, strict=True))):
            maps = merge(skip + F.interpolate(up(maps), scale_factor=2.0))

        color, cover = F.pixel_shuffle(self.fine_head(maps).contiguous().float(), 2)[0].split([3, 1])
        invented = 0.15 + 0.5 * color + (0.5 + cover) * paint.view(3, 1, 1)
        logits, tone, parts = self.smooth_head(maps).contiguous().float().split([4, 3, len(Part)], 1)
        toned = colors + F.interpolate(0.2 * tone, scale_factor=2.0)
        sources = torch.stack([toned, toned.flip(0), invented.expand_as(toned)], 1)
        part_logits = F.interpolate(3 * parts, scale_factor=2.0, mode="bilinear")[0]
        return Draft(sources, _shares(quality, logits), part_logits, paint, maps)

    def _paint(self, maps: Tensor, colors: Tensor, quality: Tensor) -> Tensor:
        """A mean of the seen colours where the car looks like plain paint. It suits any colour, however rare."""
        sums = F.avg_pool2d(torch.cat([colors * quality, quality], 1).sum(0), COARSEST // 2)
        pooled = (sums.flatten(1) * self.find_paint(maps).float().flatten().softmax(0)).sum(1)
        return pooled[:3] / (pooled[3] + 1e-9)


def _shares(quality: Tensor, logits: Tensor) -> Tensor:
    """Of each side's own pixels, the other side's and invented ones. Unseen texels get no share."""
    own, other = F.interpolate((3 * logits).clamp(-12, 12).exp(), scale_factor=2.0).view(2, *quality.shape)
    trust = 40 * quality**2
    odds = torch.stack([own * trust, other * 0.3 * trust.flip(0), torch.ones_like(own)], 1)
    return odds / odds.sum(1, keepdim=True)
