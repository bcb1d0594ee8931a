"""Carries the encoder's patch features onto the atlas."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import Surface, grid
from unposed3d.geometry import Cameras
from unposed3d.geometry.images import sample
from unposed3d.model.encoder import MASK_FEATURES, PATCH
from unposed3d.model.painter import COARSEST

CLASS_TOKEN_WEIGHT = 0.05


def lift_features(surface: Surface, features: Tensor, crops: Cameras) -> Tensor:
    """[cells, C] from the crops' `features` [V, tokens, C']. Cells that no view faces get the class token."""
    points, normals = (
        grid.both_sides(F.avg_pool2d(values.movedim(-1, 0), COARSEST).flatten(1).T).flatten(0, 1)
        for values in (surface.points, surface.normals)
    )
    features = features[..., :-MASK_FEATURES].float()
    maps = features[:, 1:].mT.unflatten(2, (crops.height // PATCH, crops.width // PATCH))
    lifted = torch.stack([sample(*pair) for pair in zip(maps, crops.project(points)[0] / PATCH, strict=True)])
    weight = crops.facing(points, normals).clamp_min(0).square()
    total = (lifted * weight[:, None]).sum(0).unflatten(1, (2, -1)).sum(1).T
    total = total + CLASS_TOKEN_WEIGHT * features[:, 0].mean(0)
    return total / (weight.view(-1, len(total)).sum(0)[:, None] + CLASS_TOKEN_WEIGHT)
