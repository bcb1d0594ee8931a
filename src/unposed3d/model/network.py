"""The paper's network: encoded views to cameras, a size and Gaussians."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.body import Shape, template
from unposed3d.body.cloud import grouped_points
from unposed3d.body.splatting import mirrored
from unposed3d.geometry import Splats
from unposed3d.model.aggregator import Aggregator
from unposed3d.model.camera_head import CameraCode, CameraHead
from unposed3d.model.config import ModelConfig
from unposed3d.model.gaussian_decoder import GaussianDecoder
from unposed3d.model.geometry_blocks import GeometryBlocks, from_unit_box, to_unit_box
from unposed3d.model.texture_blocks import TextureBlocks
from unposed3d.runtime.devices import on_own_device


@dataclass(frozen=True)
class Prediction:
    cameras: CameraCode  # [B, V]
    heading: Tensor  # [B, V, 2], see CameraHead
    size: Tensor  # [B, 3], metres
    gaussians: Splats  # [B, N], with means in the unit box
    half: bool  # whether they cover only the left side

    def splats(self, size: Tensor) -> Splats:
        """The whole cars, in the vehicle frame, at `size` [B, 3]."""
        splats = replace(self.gaussians, means=from_unit_box(self.gaussians.means, size[:, None]))
        return Splats.concatenate([splats, mirrored(splats)]) if self.half else splats


def surface_anchors(shape: Shape) -> Tensor:
    return to_unit_box(grouped_points(shape), shape.size)


def _sphere_anchors(tokens: int, group: int) -> Tensor:
    directions = F.normalize(torch.quasirandom.SobolEngine(3).draw(tokens + 2)[2:] - 0.5, dim=-1)
    return 0.5 * directions[:, None] + 0.01 * torch.randn(tokens, group, 3)


class Network(nn.Module):
    anchors: Tensor  # [T, group, 3]: where each Gaussian rests in the unit box

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        free = (config.free_tokens, config.free_group)
        self.register_buffer("anchors", surface_anchors(template()) if config.surface else _sphere_anchors(*free))
        tokens, group = self.anchors.shape[:2]
        self.aggregator = Aggregator(config)
        self.camera_head = CameraHead(config.width)
        self.geometry = GeometryBlocks(config, tokens)
        self.texture = TextureBlocks(config.width, config.heads, config.texture_blocks)
        self.decoder = GaussianDecoder(config, group)

    @on_own_device
    def locate(self, features: Tensor, lenses: Tensor) -> tuple[CameraCode, Tensor]:
        """Only the cameras and their headings."""
        return self.camera_head(self.aggregator(features, lenses).cameras)

    @on_own_device
    def forward(self, features: Tensor, lenses: Tensor, angle_freedom: float = 1.0) -> Prediction:
        """With `angle_freedom` 0, tokens move only along their radius."""
        aggregate = self.aggregator(features, lenses)
        cameras, heading = self.camera_head(aggregate.cameras)
        rest = self.anchors.mean(1)
        tokens, points, size = self.geometry(aggregate.z_cls, rest, angle_freedom)
        tokens = self.texture(tokens, points, aggregate.z_patch)
        gaussians = self.decoder(tokens, self.anchors + (points - rest).unsqueeze(2))
        return Prediction(cameras, heading, size, gaussians, half=self.config.surface)
