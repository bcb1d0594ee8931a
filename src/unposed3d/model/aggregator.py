"""Mixes the views' tokens, within each view and across them in turn."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unposed3d.model.camera_head import LENS_FEATURES
from unposed3d.model.config import ModelConfig
from unposed3d.model.encoder import MASK_FEATURES, PATCH
from unposed3d.model.layers import learned, self_block

KEPT_PATCHES = 0.7  # the share of patches seen in a training step
FEATURE_DROPOUT = 0.15


@dataclass(frozen=True)
class Aggregate:
    cameras: Tensor  # [B, V, width]
    z_cls: Tensor  # [B, V, width], coarse shape
    z_patch: Tensor  # [B, V × patches, width], detail


class Aggregator(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        self.features = config.encoder_width + MASK_FEATURES * config.surface
        self.dropout, self.embed = nn.Dropout1d(FEATURE_DROPOUT), nn.Linear(self.features, width)
        self.embed_lens = nn.Sequential(nn.Linear(LENS_FEATURES, width), nn.SiLU(), nn.Linear(width, width))
        self.camera_token = learned(1, 1, width)
        self.places = learned(1, 1 + (config.crop_width // PATCH) * (config.crop_height // PATCH), width)
        self.within, self.across = (
            nn.ModuleList(self_block(width, config.heads) for _ in range(config.aggregator_blocks)) for _ in range(2)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, features: Tensor, lenses: Tensor) -> Aggregate:
        """From the encoder's `features` [B, V, tokens, C] and `lenses` [B, V, LENS_FEATURES]."""
        batch, views, count = features.shape[:3]
        kept = torch.arange(count)
        if self.training:
            kept = torch.cat([kept[:1], 1 + torch.randperm(count - 1)[: round(KEPT_PATCHES * count)]])
        kept = kept.to(features.device)
        features = features[:, :, kept, : self.features].flatten(0, 1)
        tokens = self.embed(self.dropout(features.mT).mT) + 10 * self.places[:, kept]
        tokens = torch.cat([self.camera_token.expand(len(tokens), 1, -1), tokens], 1)
        tokens = tokens + self.embed_lens(lenses).flatten(0, 1)[:, None]
        for within, across in zip(self.within, self.across, strict=True):
            tokens = across(within(tokens).reshape(batch, -1, tokens.shape[-1])).view_as(tokens)
        tokens = self.norm(tokens).unflatten(0, (batch, views))
        return Aggregate(tokens[:, :, 0], tokens[:, :, 1], tokens[:, :, 2:].flatten(1, 2))
