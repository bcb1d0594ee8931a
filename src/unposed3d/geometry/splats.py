"""A cloud of 3D Gaussians."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

SH_DC = 0.5 / math.sqrt(math.pi)  # the constant spherical harmonic


def colors_to_sh(colors: Tensor) -> Tensor:
    """Degree-0 harmonics [..., 1, 3] that show RGB `colors` [..., 3] in every direction."""
    return ((colors - 0.5) / SH_DC).unsqueeze(-2)


@dataclass(frozen=True)
class Splats:
    """N Gaussians, optionally with leading batch dimensions."""

    means: Tensor  # [..., N, 3], metres
    wxyz: Tensor  # [..., N, 4], unit quaternions
    scales: Tensor  # [..., N, 3], standard deviations in metres
    opacities: Tensor  # [..., N], 0 to 1
    sh: Tensor  # [..., N, (degree + 1)², 3]

    def __len__(self) -> int:
        return self.means.shape[-2]

    def __getitem__(self, index: int | slice | Tensor) -> Splats:
        """Index the first dimension: the batch if there is one, else the Gaussians."""
        return self.map(lambda attribute: attribute[index])

    @property
    def sh_degree(self) -> int:
        return math.isqrt(self.sh.shape[-2]) - 1

    @property
    def colors(self) -> Tensor:
        """RGB [..., N, 3], averaged over viewing directions."""
        return 0.5 + SH_DC * self.sh[..., 0, :]

    def map(self, function: Callable[[Tensor], Tensor]) -> Splats:
        return Splats(*(function(getattr(self, field.name)) for field in fields(self)))

    def scaled(self, factor: float) -> Splats:
        """The same cloud, enlarged about the origin."""
        return replace(self, means=self.means * factor, scales=self.scales * factor)

    @staticmethod
    def concatenate(clouds: Sequence[Splats]) -> Splats:
        axis = clouds[0].means.ndim - 2
        return Splats(*(torch.cat([getattr(cloud, field.name) for cloud in clouds], axis) for field in fields(Splats)))
