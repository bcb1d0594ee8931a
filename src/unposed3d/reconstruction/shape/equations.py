"""The normal equations of one Gauss-Newton step over a shape's modes and every camera's corrections."""

from __future__ import annotations

import torch
from torch import Tensor

from unposed3d.reconstruction.shape.camera_corrections import CORRECTIONS


class NormalEquations:
    def __init__(self, modes: int, views: int) -> None:
        size = modes + views * CORRECTIONS
        self.hessian, self.gradient = torch.zeros(size, size), torch.zeros(size)
        self.shape, self.cameras = slice(modes), slice(modes, size)

    def camera(self, view: int) -> slice:
        start = self.cameras.start + view * CORRECTIONS
        return slice(start, start + CORRECTIONS)

    def add(self, view: int, by_mode: Tensor, by_camera: Tensor, residual: Tensor, weight: Tensor) -> None:
        """Add residuals [N] seen in one view, with their derivatives [N, modes] and [N, CORRECTIONS]."""
        blocks = ((self.shape, by_mode), (self.camera(view), by_camera))
        for rows, left in blocks:
            weighted = left.T * weight
            self.gradient[rows] += weighted @ residual
            for columns, right in blocks:
                self.hessian[rows, columns] += weighted @ right

    def solve(self, current: Tensor, spread: Tensor) -> Tensor:
        """New unknowns, in standard deviations `spread` of a zero-mean prior, given the `current` ones."""
        hessian = (self.hessian * spread * spread[:, None]).double() + torch.eye(len(spread))
        return current - torch.linalg.solve(hessian, (self.gradient * spread + current).double()).float()


def cauchy_weight(residual: Tensor, scale: float) -> Tensor:
    """Weights that let residuals far beyond `scale` count for little."""
    return 1 / (scale**2 + residual**2)
