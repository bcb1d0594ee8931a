"""The corners of a vehicle's box, and moving points by a pose."""

import torch
from torch import Tensor

# Of a box of size one in the vehicle frame: its footprint, then its top, each anticlockwise from the front left.
UNIT_CORNERS = torch.tensor(
    [[x, y, z] for z in (0, 1) for x, y in ((0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.5, -0.5))]
)


def moved(points: Tensor, pose: Tensor) -> Tensor:
    """Points [..., 3] under a [4, 4] pose."""
    return points @ pose[:3, :3].T + pose[:3, 3]
