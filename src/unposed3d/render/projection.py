"""Project 3D Gaussians onto image planes, in PyTorch, so that autograd reaches splats and cameras alike.

Per-splat quantities are planes, contiguous along N: far faster than batches of tiny matrices.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unposed3d.geometry import Cameras, Splats, intrinsic_matrix
from unposed3d.render.backends import Order, drawing_device, sort_splats
from unposed3d.render.conventions import BLUR_VARIANCE, FRUSTUM_MARGIN, NEAR_PLANE
from unposed3d.render.harmonics import directional_basis
from unposed3d.runtime.devices import run_on

# The six distinct entries of a symmetric 3x3 matrix: xx, xy, xz, yy, yz, zz.
ROWS, COLUMNS = [0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2]
TINY = 1e-12
PIECE = 3 << 16  # splats that a CPU projects at a time: more than a car has, and few enough to stay in its cache


@dataclass(frozen=True)
class Projected:
    """Splats as a batch of cameras sees them, in their original order. Only `colors` may be replaced."""

    footprints: Tensor  # [..., 7, N]: x, y, conic xx, xy and yy, opacity, camera z
    colors: Tensor  # [..., N, 3], or any shape that broadcasts to it
    order: Order  # on the device that draws

    @staticmethod
    def from_footprints(footprints: Tensor, colors: Tensor, width: int, height: int) -> Projected:
        """Sort 2D Gaussians for images of this size."""
        return Projected(footprints, colors, sort_splats(footprints, width, height))


def project(splats: Splats, cameras: Cameras) -> Projected:
    """Project and depth-sort splats [N] for cameras of any batch shape, or splats [B, N] for [B, V]."""
    footprints, colors = run_on(drawing_device(splats.means), _project, splats, cameras)
    return Projected.from_footprints(footprints, colors, cameras.width, cameras.height)


def _project(splats: Splats, cameras: Cameras) -> tuple[Tensor, Tensor]:
    clouds, views = splats.means.shape[:-2], cameras.world_to_camera.shape[:-2]
    if views[: len(clouds)] != clouds:
        raise ValueError(f"Splats with batch shape {list(clouds)} don't go with cameras {list(views)}.")
    flat_views = (*clouds, math.prod(views[len(clouds) :]))
    with torch.autocast(splats.means.device.type, enabled=False):
        splats = splats.map(Tensor.float)
        cameras = replace(
            cameras,
            world_to_camera=cameras.world_to_camera.to(splats.means).reshape(*flat_views, 4, 4),
            intrinsics=cameras.intrinsics.to(splats.means).expand(*views, 3, 3).reshape(*flat_views, 3, 3),
        )
        pieces = _pieces(splats)
        footprints = _joined([_footprints(piece, cameras) for piece in pieces], -1)
        colors = _joined([_colors(piece, cameras) for piece in pieces], -2)
    return footprints.reshape(*views, *footprints.shape[-2:]), colors.reshape(*views, *colors.shape[-2:])


def _pieces(splats: Splats) -> list[Splats]:
    if len(splats) <= PIECE or not splats.means.is_cpu:
        return [splats]
    parts = (attribute.split(PIECE, splats.means.ndim - 2) for attribute in vars(splats).values())
    return [Splats(*attributes) for attributes in zip(*parts, strict=True)]


def _joined(pieces: list[Tensor], axis: int) -> Tensor:
    return torch.cat(pieces, axis) if len(pieces) > 1 else pieces[0]


def _footprints(splats: Splats, cameras: Cameras) -> Tensor:
    """[..., V, 7, N] from splats [..., N] and cameras [..., V]."""
    intrinsics = intrinsic_matrix(cameras.focal, cameras.principal_point)
    to_pixels = intrinsics @ cameras.rotation  # world axes to homogeneous pixels
    origin = intrinsics @ cameras.translation.unsqueeze(-1)
    xz, yz, depth = (_apply(to_pixels, splats.means.mT) + origin).unbind(-2)
    inverse_depth = depth.clamp_min(NEAR_PLANE).reciprocal()
    x, y = xz * inverse_depth, yz * inverse_depth

    # In homogeneous pixels, the Jacobian of the perspective division is [[1, 0, -u], [0, 1, -v]] / depth.
    sxx, sxy, sxz, syy, syz, szz = _apply(_congruence(to_pixels), _covariances(splats)).unbind(-2)
    u = x.clamp(-FRUSTUM_MARGIN * cameras.width, (1 + FRUSTUM_MARGIN) * cameras.width)
    v = y.clamp(-FRUSTUM_MARGIN * cameras.height, (1 + FRUSTUM_MARGIN) * cameras.height)
    uz, vz = _minus(sxz, u, szz), _minus(syz, v, szz)
    shrink = inverse_depth * inverse_depth
    xx = _minus(sxx, u, sxz + uz) * shrink + BLUR_VARIANCE
    yy = _minus(syy, v, syz + vz) * shrink + BLUR_VARIANCE
    xy = _minus(_minus(sxy, u, syz), v, uz) * shrink

    # The blur bounds the determinant from below; only rounding can take it lower.
    inverse_determinant = _minus(xx * yy, xy, xy).clamp_min(BLUR_VARIANCE**2).reciprocal()
    conic = yy * inverse_determinant, -xy * inverse_determinant, xx * inverse_determinant
    return torch.stack([x, y, *conic, splats.opacities.unsqueeze(-2).expand_as(x), depth], -2)


def _covariances(splats: Splats) -> Tensor:
    """The distinct entries [..., 6, N] of each splat's covariance in the world.

    The outer products of a splat's three axes sum to the identity, so the third axis is never needed.
    """
    axes = _first_two_axes(splats.wxyz)
    scales = splats.scales.mT.contiguous()
    *variances, last = (scales * scales).unbind(-2)
    excesses = [variance - last for variance in variances]
    weighted = [[excess * part for part in axis] for excess, axis in zip(excesses, axes, strict=True)]
    entries = []
    for row, column in zip(ROWS, COLUMNS, strict=True):
        a, b = weighted[0][row], axes[0][column]
        first = last.addcmul(a, b) if row == column else a * b
        entries.append(first.addcmul(weighted[1][row], axes[1][column]))
    return torch.stack(entries, -2)


def _first_two_axes(wxyz: Tensor) -> list[list[Tensor]]:
    """The first two columns, as planes, of the rotations of quaternions [..., N, 4] of any length."""
    w, x, y, z = wxyz.mT.contiguous().unbind(-2)
    scale = 2 / (w * w).addcmul(x, x).addcmul(y, y).addcmul(z, z).clamp_min(TINY)
    xs, ys, zs = x * scale, y * scale, z * scale
    xy, rest = x * ys, 1 - z * zs
    return [
        [_minus(rest, y, ys), xy.addcmul(w, zs), _minus(x * zs, w, ys)],
        [_minus(xy, w, zs), _minus(rest, x, xs), (y * zs).addcmul(w, xs)],
    ]


def _congruence(matrix: Tensor) -> Tensor:
    """The linear map [..., 6, 6] from the distinct entries of a symmetric S to those of M S Mᵀ."""
    outer = matrix[..., ROWS, :, None] * matrix[..., COLUMNS, None, :]  # [..., 6, 3, 3]
    return (outer + outer.mT.triu(1))[..., ROWS, COLUMNS]


def _apply(matrices: Tensor, planes: Tensor) -> Tensor:
    """Each view's matrix [..., V, K, K] times shared planes [..., K, N], as one product: [..., V, K, N]."""
    return (matrices.flatten(-3, -2) @ planes).unflatten(-2, matrices.shape[-3:-1])


def _minus(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """a - b * c, in one pass."""
    return a.addcmul(b, c, value=-1)


def _colors(splats: Splats, cameras: Cameras) -> Tensor:
    """RGB [..., V, N, 3] of splats [..., N] from cameras [..., V]."""
    colors = splats.colors.unsqueeze(-3)
    if splats.sh_degree > 0:
        rays = splats.means.mT.contiguous().unsqueeze(-3) - cameras.position.unsqueeze(-1)  # [..., V, 3, N]
        directions = rays * rays.square().sum(-2, keepdim=True).clamp_min(TINY).rsqrt()
        basis = directional_basis(directions, splats.sh_degree)
        colors = colors + torch.einsum("...vkn,...nkc->...vnc", basis, splats.sh[..., 1:, :])
    return colors.clamp_min(0).expand(*cameras.world_to_camera.shape[:-2], -1, -1)
