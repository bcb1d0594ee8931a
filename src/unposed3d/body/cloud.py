"""A coarse sampling of the surface in groups of neighbouring points: one group for each network token."""

from __future__ import annotations

import torch
from torch import Tensor

from unposed3d.body.shape import Shape

PATCH = 4
GROUP = PATCH * PATCH


def grouped_points(shape: Shape) -> Tensor:
    """[..., groups, GROUP, 3] over the left side. Linear in the shape's vector."""
    shell = shape.shell.unflatten(-2, (-1, PATCH)).unflatten(-4, (-1, PATCH)).transpose(-4, -3)
    tyres, hubs = shape.tyre_rings(GROUP), shape.hubs[..., None, None, :]
    rims = torch.lerp(hubs, tyres[..., :1, :, :], torch.tensor([0.3, 0.65])[:, None, None])
    mirror = shape.mirror_grid(PATCH, PATCH).flatten(-3, -2).unsqueeze(-3)
    pieces = [shell.flatten(-3, -2), tyres, rims]
    return torch.cat([*(piece.flatten(-4, -3) for piece in pieces), mirror], -3)
