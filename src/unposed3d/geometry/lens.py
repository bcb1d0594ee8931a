"""Lens distortion, as OpenCV's two camera models define it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

COEFFICIENT_COUNTS = {"opencv": (4, 5, 8), "fisheye": (4,)}
WIDEST_ANGLE = {"opencv": math.radians(85), "fisheye": math.radians(135)}  # from the optical axis
PROFILE_SAMPLES = 4096
TANGENTIAL_STEPS = 5


@dataclass(frozen=True)
class Distortion:
    """`opencv` takes k1, k2, p1, p2[, k3[, k4, k5, k6]], and `fisheye` k1, k2, k3, k4.

    Image points are normalized: (pixel - principal point) / focal length.
    """

    model: Literal["opencv", "fisheye"]
    coefficients: tuple[float, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "coefficients", tuple(np.asarray(self.coefficients, float).ravel().tolist()))
        if len(self.coefficients) not in COEFFICIENT_COUNTS.get(self.model, ()):
            raise ValueError("a distortion is `opencv` with 4, 5 or 8 coefficients, or `fisheye` with 4")
        if not all(map(math.isfinite, self.coefficients)):
            raise ValueError("a distortion's coefficients must be finite")

    def bend(self, rays: Tensor) -> Tensor:
        """The image points [..., 2] of directions [..., 3] in the camera's axes."""
        angle = torch.atan2(rays[..., :2].norm(dim=-1, keepdim=True), rays[..., 2:])
        widest = float(self._profile[0][-1])
        # The polynomial folds back beyond the lens's reach, so rays out there are sent far off the image.
        radius = self._radius(angle.clamp_max(widest)) + 10 * (angle - widest).clamp_min(0)
        return radius * F.normalize(rays[..., :2], dim=-1) + self._tangential(rays)

    def unbend(self, points: Tensor) -> Tensor:
        """The unit directions [..., 3] that image points [..., 2] see."""
        angles, radii = self._profile
        radial = points
        for _ in range(TANGENTIAL_STEPS if self.model == "opencv" else 1):
            angle = torch.from_numpy(np.interp(radial.norm(dim=-1, keepdim=True), radii, angles)).to(points)
            rays = torch.cat([angle.sin() * F.normalize(radial, dim=-1), angle.cos()], -1)
            radial = points - self._tangential(rays)
        return rays

    def _radius(self, angle: Tensor) -> Tensor:
        if self.model == "fisheye":
            return angle * _series(angle.square(), self.coefficients)
        k1, k2, _, _, k3, *divisor = (*self.coefficients, 0.0)[: max(5, len(self.coefficients))]
        straight = angle.tan()
        return straight * _series(straight.square(), (k1, k2, k3)) / _series(straight.square(), tuple(divisor))

    def _tangential(self, rays: Tensor) -> Tensor:
        if self.model == "fisheye":
            return torch.zeros_like(rays[..., :2])
        p1, p2 = self.coefficients[2:4]
        x, y = (rays[..., :2] / rays[..., 2:].clamp_min(0.05 * rays.norm(dim=-1, keepdim=True))).unbind(-1)
        return torch.stack([2 * p1 * x * y + p2 * (3 * x * x + y * y), p1 * (x * x + 3 * y * y) + 2 * p2 * x * y], -1)

    @cached_property
    def _profile(self) -> tuple[Tensor, Tensor]:
        """Angles from the axis and their radii, for as long as the radius grows."""
        angles = torch.linspace(0, WIDEST_ANGLE[self.model], PROFILE_SAMPLES, dtype=torch.float64)
        radii = self._radius(angles)
        count = 1 + int((radii.diff() > 0).cumprod(0).sum())
        return angles[:count], radii[:count]


def _series(square: Tensor, coefficients: tuple[float, ...]) -> Tensor:
    """1 + c₁ square + c₂ square² + ..."""
    total = torch.zeros_like(square)
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * square
    return 1 + total


def pixels_of(rays: Tensor, intrinsics: Tensor, distortion: Distortion | None) -> Tensor:
    """The pixels [..., 2] at which a photo shows directions [..., 3] in its camera's axes."""
    points = distortion.bend(rays) if distortion else rays[..., :2] / rays[..., 2:].clamp_min(1e-6)
    return points * intrinsics.diagonal()[:2] + intrinsics[:2, 2]


def rays_of(pixels: Tensor, intrinsics: Tensor, distortion: Distortion | None) -> Tensor:
    """The unit directions [..., 3], in the camera's axes, that a photo's pixels [..., 2] see."""
    points = (pixels - intrinsics[:2, 2]) / intrinsics.diagonal()[:2]
    return distortion.unbend(points) if distortion else F.normalize(F.pad(points, (0, 1), value=1), dim=-1)
