"""View-dependent colour from real spherical harmonics, with the signs and order of 3DGS files."""

from __future__ import annotations

import math

import torch
from torch import Tensor

MAX_DEGREE = 3


def _norm(numerator: int, denominator: int) -> float:
    return math.sqrt(numerator / (denominator * math.pi))


def directional_basis(directions: Tensor, degree: int) -> Tensor:
    """The harmonics of degrees 1 to `degree` [..., (degree + 1)² - 1, N] at unit `directions` [..., 3, N]."""
    if degree > MAX_DEGREE:
        raise ValueError(f"Spherical harmonics go up to degree {MAX_DEGREE}, not {degree}.")
    x, y, z = directions.unbind(-2)
    basis = [-_norm(3, 4) * y, _norm(3, 4) * z, -_norm(3, 4) * x]
    if degree >= 2:
        xx, yy, zz, xy = x * x, y * y, z * z, x * y
        basis += [
            _norm(15, 4) * xy,
            -_norm(15, 4) * y * z,
            _norm(5, 16) * (3 * zz - 1),
            -_norm(15, 4) * x * z,
            _norm(15, 16) * (xx - yy),
        ]
    if degree >= 3:
        basis += [
            -_norm(35, 32) * y * (3 * xx - yy),
            _norm(105, 4) * xy * z,
            -_norm(21, 32) * y * (5 * zz - 1),
            _norm(7, 16) * z * (5 * zz - 3),
            -_norm(21, 32) * x * (5 * zz - 1),
            _norm(105, 16) * z * (xx - yy),
            -_norm(35, 32) * x * (xx - 3 * yy),
        ]
    return torch.stack(basis, -2)
