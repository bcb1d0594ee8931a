"""The one transform that moves a cloud's means, rotations, scales and harmonics together."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np
import roma
import torch
from numpy.typing import NDArray
from scipy.special import sph_harm_y
from torch import Tensor

from unposed3d.geometry.cameras import Cameras, rigid_matrix
from unposed3d.geometry.splats import Splats

AXES = "xyz"
PROBES = np.random.default_rng(0).normal(size=(48, 3))  # directions, enough to pin down 16 harmonics


@dataclass(frozen=True, eq=False)
class Similarity:
    """point ↦ scale × rotation @ point + translation. `a @ b` applies b first."""

    rotation: Tensor = field(default_factory=lambda: torch.eye(3))
    translation: Tensor = field(default_factory=lambda: torch.zeros(3))
    scale: float = 1.0

    def __post_init__(self) -> None:
        is_rotation = torch.allclose(self.rotation @ self.rotation.T, torch.eye(3), atol=1e-2)
        if not (is_rotation and self.rotation.det() > 0 and self.scale > 0):
            raise ValueError("a similarity needs a rotation, not a mirror or a shear, and a positive scale")

    @staticmethod
    def to_axes(*axes: str) -> Similarity:
        """The turn after which a point's coordinates are its old `axes`, such as "-y", "-z", "x"."""
        rows = [torch.eye(3)[AXES.index(axis[-1])] * (-1 if axis[0] == "-" else 1) for axis in axes]
        return Similarity(torch.stack(rows))

    @staticmethod
    def turn(axis: str, angle: float) -> Similarity:
        """A right-handed turn of `angle` radians about "x", "y" or "z"."""
        return Similarity(roma.rotvec_to_rotmat(torch.eye(3)[AXES.index(axis)] * math.remainder(angle, math.tau)))

    @staticmethod
    def shift(x: float, y: float, z: float) -> Similarity:
        return Similarity(translation=torch.tensor([x, y, z], dtype=torch.float32))

    def __matmul__(self, first: Similarity) -> Similarity:
        return Similarity(self.rotation @ first.rotation, self.points(first.translation), self.scale * first.scale)

    def inverse(self) -> Similarity:
        return Similarity(self.rotation.T, -self.translation @ self.rotation / self.scale, 1 / self.scale)

    def points(self, points: Tensor) -> Tensor:
        return points @ (self.scale * self.rotation.T) + self.translation

    def splats(self, splats: Splats) -> Splats:
        """The moved cloud, which looks to a camera that moves with it as it did before."""
        sh = splats.sh
        if splats.sh_degree > 0:
            sh = torch.einsum("jk,...kc->...jc", _harmonics_turn(self.rotation, splats.sh_degree), sh)
        wxyz = splats.wxyz @ _quaternion_turn(self.rotation)
        return Splats(self.points(splats.means), wxyz, splats.scales * self.scale, splats.opacities, sh)

    def cameras(self, cameras: Cameras) -> Cameras:
        """The cameras that see the same images of the moved world."""
        rotation = cameras.rotation @ self.rotation.T
        translation = self.scale * cameras.translation - rotation @ self.translation
        return replace(cameras, world_to_camera=rigid_matrix(rotation, translation))


def _quaternion_turn(rotation: Tensor) -> Tensor:
    """The matrix [4, 4] that turns a row of wxyz."""
    units = roma.quat_wxyz_to_xyzw(torch.eye(4))
    return roma.quat_xyzw_to_wxyz(roma.quat_product(roma.rotmat_to_unitquat(rotation).expand(4, 4), units))


def _harmonics_turn(rotation: Tensor, degree: int) -> Tensor:
    """The matrix that turns a column of coefficients: each probe must show what it showed before it was turned."""
    before, after = _harmonics(PROBES, degree), _harmonics(PROBES @ rotation.numpy().T, degree)
    return torch.from_numpy(np.linalg.lstsq(after, before)[0]).float()


def _harmonics(directions: NDArray[np.float64], degree: int) -> NDArray[np.float64]:
    """Real spherical harmonics [N, (degree + 1)²], with the signs and order of 3DGS files."""
    x, y, z = directions.T[..., None]
    band, order = np.array([(band, order) for band in range(degree + 1) for order in range(-band, band + 1)]).T
    values = sph_harm_y(band, abs(order), np.arctan2(np.hypot(x, y), z), np.arctan2(y, x) % math.tau)
    return np.where(order < 0, values.imag, values.real) * np.where(order == 0, 1, math.sqrt(2))
