"""The shapes of the training cars, as a Gaussian."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from unposed3d.body import Shape, template
from unposed3d.body.cloud import grouped_points
from unposed3d.body.shape import SHAPE_VALUES
from unposed3d.body.space import principal_modes

MODES = 96
POINT_NOISE = 0.03  # metres


class ShapeSpace(nn.Module):
    mean: Tensor  # [shape values]
    modes: Tensor  # [MODES, shape values]

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", template().vector.clone())
        self.register_buffer("modes", torch.zeros(MODES, SHAPE_VALUES))

    def learn(self, shapes: Shape) -> None:
        mean, self.modes = principal_modes(shapes, MODES)
        self.mean = mean.vector

    def code(self, points: Tensor) -> Tensor:
        """The code [MODES] of the likeliest shape whose grouped points are about `points`."""
        basis = grouped_points(Shape(self.modes)).flatten(1)
        offset = points.flatten() - grouped_points(Shape(self.mean)).flatten()
        return torch.linalg.solve(basis @ basis.T + POINT_NOISE**2 * torch.eye(MODES), basis @ offset)

    def shape(self, code: Tensor, size: Tensor) -> Shape:
        """The shape with this code, or with its leading part, stretched to `size`."""
        shape = Shape(self.mean + code @ self.modes[: len(code)])
        return shape.stretched(size / shape.size)
