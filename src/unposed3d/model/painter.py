"""Blends what the photos show of both sides of the atlas, and paints the rest. A U-Net."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.body import Surface
from unposed3d.body.parts import Part
from unposed3d.body.surface import ATLAS_HEIGHT, ATLAS_WIDTH
from unposed3d.model.config import ModelConfig
from unposed3d.model.layers import learned, self_block
from unposed3d.runtime.devices import on_own_device

COARSEST = 16  # texels across a cell of the attention level
GEOMETRY_CHANNELS = 8
PLACE_CHANNELS = 8


def describe_surface(surface: Surface) -> Tensor:
    """The painter's view of a car's geometry [GEOMETRY_CHANNELS, H / 2, W / 2]."""
    shape = surface.shape
    x, y, z = surface.points.unbind(-1)
    places = torch.stack([3 * x / shape.size[0], 2 * y - 1, 2 * (z - 0.8), 3 * (z - shape.mirror[0, 2])])
    return F.avg_pool2d(torch.cat([places, 1.5 * surface.normals.movedim(-1, 0), surface.exists[None]]), 2)


@dataclass(frozen=True)
class Painting:
    texture: Tensor  # [B, 2, 3, H, W]
    invented: Tensor  # [B, 1, 3, H, W]: the texture with no pixel copied from a photo
    part_logits: Tensor  # [B, parts, H / 2, W / 2], the same for both sides
    paint: Tensor  # [B, 3]


class Conv(nn.Module):
    """A convolution that keeps its weights as a matrix, the form that the Muon optimizer trains."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1, gain: float = 1.0) -> None:
        super().__init__()
        self.size, self.stride = size, stride
        self.weight = nn.Parameter(torch.randn(outputs, size * size * inputs) * gain / (size * inputs**0.5))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, maps: Tensor) -> Tensor:
        kernel = self.weight.view(len(self.weight), self.size, self.size, -1).permute(0, 3, 1, 2)
        return F.conv2d(maps, kernel, self.bias, self.stride, padding=(self.size - 1) // 2)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(Conv(width, width, gain=1.4), nn.ReLU(True), Conv(width, width, gain=0.5))

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.layers(maps)


class Painter(nn.Module):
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
        blocks = (self_block(coarsest, config.heads) for _ in range(config.painter_blocks))
        self.attend = nn.Sequential(*blocks, nn.LayerNorm(coarsest))
        self.ups = nn.ModuleList(Conv(coarse, fine, size=1) for fine, coarse in pairwise(widths))
        self.merges = nn.ModuleList(Residual(width) for width in widths[:-1])
        self.fine_head = Conv(finest, 4 * 4, size=1, gain=0.05)  # colour and paint cover of 2 × 2 texels
        self.smooth_head = Conv(finest, 4 + 3 + len(Part), size=1, gain=0.05)  # blending, tone, parts

    @on_own_device
    def forward(self, colors: Tensor, quality: Tensor, geometry: Tensor, features: Tensor) -> Painting:
        """From evidence [B, 2, 3 or 1, H, W], `describe_surface`, and encoder features [B, cells, C]."""
        seen = torch.cat([(3 * colors - 1.2) * (8 * quality).clamp_max(1), 2 * quality], 2).flatten(1, 2)
        places = 20 * self.places.permute(0, 3, 1, 2).expand(len(seen), -1, -1, -1)
        inputs = torch.cat([F.pixel_unshuffle(seen, 2), geometry, places], 1)
        levels = [self.stem(inputs.contiguous(memory_format=torch.channels_last))]
        for down in self.downs:
            levels.append(down(levels[-1]))

        paint = self._paint(levels[-2], colors, quality)
        coarsest = levels.pop()
        tokens = coarsest.flatten(2).mT + 20 * self.cells + 0.5 * self.embed_features(features)
        tokens = self.attend(tokens + self.embed_paint(3 * paint - 1.2)[:, None])
        maps = tokens.unflatten(1, coarsest.shape[2:]).permute(0, 3, 1, 2)
        for up, merge, skip in reversed(list(zip(self.ups, self.merges, levels, strict=True))):
            maps = merge(skip + F.interpolate(up(maps), scale_factor=2.0))

        color, cover = F.pixel_shuffle(self.fine_head(maps).contiguous().float(), 2).split([3, 1], 1)
        invented = (0.15 + 0.5 * color + (0.5 + cover) * paint[..., None, None]).unsqueeze(1)
        logits, tone, parts = self.smooth_head(maps).contiguous().float().split([4, 3, len(Part)], 1)
        return Painting(_blend(colors, quality, invented, logits, tone), invented, 3 * parts, paint)

    def _paint(self, maps: Tensor, colors: Tensor, quality: Tensor) -> Tensor:
        """A mean of the seen colours where the car looks like plain paint. It suits any colour, however rare."""
        sums = F.avg_pool2d(torch.cat([colors * quality, quality], 2).sum(1), COARSEST // 2)
        pooled = (sums.flatten(2) * self.find_paint(maps).float().flatten(2).softmax(-1)).sum(-1)
        return pooled[:, :3] / (pooled[:, 3:] + 1e-9)


def _blend(colors: Tensor, quality: Tensor, invented: Tensor, logits: Tensor, tone: Tensor) -> Tensor:
    """Mix each side's own pixels, the other side's and invented ones. Unseen texels get no share."""
    odds = F.interpolate(torch.cat([(3 * logits).clamp(-12, 12).exp(), 0.2 * tone], 1), scale_factor=2.0)
    own, other, tone = odds[:, :2, None], odds[:, 2:4, None], odds[:, None, 4:]
    trust = 40 * quality**2
    own, other = own * trust, other * (0.3 * trust).flip(1)
    share = 1 / (1 + own + other)
    return (own * colors + other * colors.flip(1) + (own + other) * tone + invented) * share
