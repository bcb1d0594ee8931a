"""Places the structure tokens and reads the car's size.

Points are in the unit box: the car's box, centred, with every side scaled to 1.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from unposed3d.model.config import ModelConfig
from unposed3d.model.layers import CrossBlock, head, learned

TYPICAL_SIZE = torch.tensor([4.65, 1.84, 1.55])
BOX_CENTRE = torch.tensor([0.0, 0.0, 0.5])


def to_unit_box(points: Tensor, size: Tensor) -> Tensor:
    return points / size - BOX_CENTRE


def from_unit_box(points: Tensor, size: Tensor) -> Tensor:
    return (points + BOX_CENTRE) * size


def to_spherical(points: Tensor) -> Tensor:
    """(r, θ, φ), with θ measured from the y axis."""
    x, y, z = points.unbind(-1)
    return torch.stack([points.norm(dim=-1), torch.atan2(torch.hypot(x, z), y), torch.atan2(z, x)], -1)


def from_spherical(coordinates: Tensor) -> Tensor:
    r, theta, phi = coordinates.unbind(-1)
    return r.unsqueeze(-1) * torch.stack([theta.sin() * phi.cos(), theta.cos(), theta.sin() * phi.sin()], -1)


class GeometryBlocks(nn.Module):
    def __init__(self, config: ModelConfig, count: int) -> None:
        super().__init__()
        self.tokens = learned(1, 1 + count, config.width)  # the scale token, then the structure tokens
        self.blocks = nn.ModuleList(CrossBlock(config.width, config.heads) for _ in range(config.geometry_blocks))
        self.point_head, self.scale_head = head(config.width, 3), head(config.width, 3)

    def forward(self, z_cls: Tensor, anchors: Tensor, angle_freedom: float) -> tuple[Tensor, Tensor, Tensor]:
        """Structure tokens [B, T, width], their points [B, T, 3], and the size [B, 3] in metres."""
        tokens = 20 * self.tokens.expand(len(z_cls), -1, -1)
        for block in self.blocks:
            tokens = block(tokens, z_cls)
        step = self.point_head(tokens[:, 1:]).float() * anchors.new_tensor([0.05, *[0.15 * angle_freedom] * 2])
        size = TYPICAL_SIZE.to(anchors.device) * (0.1 * self.scale_head(tokens[:, 0]).float()).exp()
        return tokens[:, 1:], from_spherical(to_spherical(anchors) + step), size
