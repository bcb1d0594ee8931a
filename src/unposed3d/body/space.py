"""Gaussian priors over shapes, as modes: shape vectors that are each one standard deviation long."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from unposed3d.body import grid
from unposed3d.body.shape import SHAPE_VALUES, SHELL_COLUMNS, SHELL_ROWS, SHELL_VALUES, Shape

GRID_METRES = (2.0, 6.3)  # how far the shell's rows and columns run on a typical car


def _waves(shortest: float, reach: float) -> Tensor:
    """Cosines [K, rows, columns, 1] that sum to a unit-variance field, smooth over `reach` metres."""
    axes = []
    for cells, metres in zip((SHELL_ROWS, SHELL_COLUMNS), GRID_METRES, strict=True):
        order = torch.arange(cells)
        axes.append((torch.cos(order[:, None] * (order + 0.5) * math.pi / cells), order / (2 * metres)))
    (down, row_frequency), (across, column_frequency) = axes
    frequency = torch.hypot(row_frequency[:, None], column_frequency)
    rows, columns = (frequency <= 1 / shortest).nonzero().T
    amplitude = (1 + (2 * reach * frequency[rows, columns]) ** 2) ** -1.1
    waves = amplitude[:, None, None] * down[rows, :, None] * across[columns, None, :]
    return (waves / waves.square().sum(0).mean().sqrt()).unsqueeze(-1)


def _shell_modes(displacements: Tensor) -> Tensor:
    return torch.nn.functional.pad(displacements.flatten(1), (0, SHAPE_VALUES - SHELL_VALUES))


def bending_modes(shape: Shape, spread: float) -> Tensor:
    """Broad movements of the shell in any direction, of about `spread` metres."""
    waves = _waves(shortest=0.8, reach=0.8) * spread
    lengthwise, sideways, upwards = torch.eye(3)
    # Sideways movement fades at the centre line, so the two halves stay joined.
    directions = (lengthwise, 0.4 * sideways * shape.shell, upwards)
    return _shell_modes(torch.cat([waves * direction for direction in directions]))


def denting_modes(shape: Shape, spread: float, shortest: float) -> Tensor:
    """Movements along the shell's normals, with wavelengths down to `shortest` metres."""
    return _shell_modes(_waves(shortest, reach=0.4) * spread * grid.normals(shape.shell))


def piece_modes(spread: float) -> Tensor:
    """Movements of the wheels and the wing mirror, of about `spread` metres along x."""
    modes = Shape(torch.zeros(14, SHAPE_VALUES))
    for index, share in enumerate((1.0, 0.25, 0.15, 0.1)):
        modes.wheels[2 * index, :, index] = share
        modes.wheels[2 * index + 1, :, index] = torch.tensor([share, -share]) * (0.1 if index else 1)
    modes.mirror.flatten(1)[8:] = torch.diag(torch.tensor([1.0, 0.3, 0.6, 0.03, 0.05, 0.05]))
    return modes.vector * spread


def principal_modes(shapes: Shape, count: int) -> tuple[Shape, Tensor]:
    """The mean of a batch of shapes and their `count` strongest modes."""
    mean = shapes.vector.mean(0)
    _, strength, directions = torch.linalg.svd(shapes.vector - mean, full_matrices=False)
    modes = (strength[:, None] * directions / math.sqrt(len(shapes.vector)))[:count]
    return Shape(mean), torch.nn.functional.pad(modes, (0, 0, 0, count - len(modes)))
