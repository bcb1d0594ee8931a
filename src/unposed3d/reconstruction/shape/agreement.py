"""The photometric term: a point and its mirror image should show the same edges in every view."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from unposed3d.body import grid
from unposed3d.geometry import Cameras
from unposed3d.geometry.images import blur, luma, ramp, resize, sample
from unposed3d.geometry.views import View
from unposed3d.reconstruction.shape.camera_corrections import CORRECTIONS, metres_per_pixel, sensitivity
from unposed3d.reconstruction.shape.equations import NormalEquations, cauchy_weight

STRENGTH = 0.3  # neighbouring samples are far from independent
MIN_FACING = 0.15  # cosine between a normal and the line of sight
NOISE = 0.35  # of the edge images, whose strong edges are about 1
FLAT_CONTRAST = 0.03  # brightness differences below this are not edges


def edge_image(view: View, scale: float) -> Tensor:
    """[4, H, W]: contrast at `scale` metres, whatever the exposure; its x and y gradients; where to trust it."""
    shrink = min(1.0, metres_per_pixel(view.camera) / scale)
    sigma = max(scale * shrink / metres_per_pixel(view.camera), 0.6)
    layers = torch.cat([luma(view.image).sqrt() * view.mask, view.mask[None]])
    layers = resize(layers, *(max(2, round(side * shrink)) for side in (view.camera.width, view.camera.height)))
    fine, coarse = blur(layers, sigma), blur(layers, 3 * sigma)
    band = fine[0] / fine[1].clamp_min(0.05) - coarse[0] / coarse[1].clamp_min(0.05)
    band = band / (blur(band.square(), 3 * sigma) + FLAT_CONTRAST**2).sqrt()
    return torch.stack([band, *torch.gradient(band, dim=(1, 0)), ramp(fine[1], 0.9, 1)])


def add_agreement(
    equations: NormalEquations,
    edges: Sequence[Tensor],
    cameras: Sequence[Cameras],
    points: Tensor,  # [P, 3], on the left side
    normals: Tensor,  # [P, 3]
    bulges: Tensor,  # [P, modes], how far each mode moves each point along its normal
) -> None:
    """Add each sample's difference from the mean of its point's samples. That mean is eliminated exactly."""
    both_points, both_normals = (grid.both_sides(vectors).flatten(0, 1) for vectors in (points, normals))
    count = len(points)
    weight, value, by_bulge = torch.zeros(3, len(cameras), 2 * count)
    by_camera = torch.zeros(len(cameras), 2 * count, CORRECTIONS)
    for view, (camera, image) in enumerate(zip(cameras, edges, strict=True)):
        facing = camera.facing(both_points, both_normals)
        camera = camera.resized(image.shape[2], image.shape[1])
        seen = (facing > MIN_FACING).nonzero()[:, 0]
        samples = sample(image, camera.project(both_points[seen])[0], padding="zeros")
        derivative = sensitivity(camera, both_points[seen], samples[1:3].T)
        weight[view, seen] = (facing[seen] - MIN_FACING) * samples[3]
        value[view, seen] = samples[0]
        by_bulge[view, seen] = (derivative.to_point * both_normals[seen]).sum(-1)
        by_camera[view, seen] = derivative.to_camera
    weight, value, by_bulge = (values.unflatten(1, (2, count)) for values in (weight, value, by_bulge))
    by_camera = by_camera.unflatten(1, (2, count))

    def centred(values: Tensor, weight: Tensor) -> Tensor:
        return values - (values * weight).sum((0, 1)) / (weight.sum((0, 1)) + 1e-6)

    weight = weight * STRENGTH * cauchy_weight(centred(value, weight), NOISE)
    residual, by_bulge = centred(value, weight), centred(by_bulge, weight)
    weighted = by_camera * weight.unsqueeze(-1)

    def per_point(values: Tensor) -> Tensor:
        """[views, 2, P, CORRECTIONS] summed over the sides, as [P, views × CORRECTIONS]."""
        return values.sum(1).transpose(0, 1).flatten(1)

    shape, poses = equations.shape, equations.cameras
    equations.hessian[shape, shape] += (bulges.T * (weight * by_bulge**2).sum((0, 1))) @ bulges
    equations.gradient[shape] += (weight * by_bulge * residual).sum((0, 1)) @ bulges
    coupling = bulges.T @ per_point(weighted * by_bulge.unsqueeze(-1))
    equations.hessian[shape, poses] += coupling
    equations.hessian[poses, shape] += coupling.T
    shared = per_point(weighted)
    own = torch.block_diag(*(weighted.flatten(1, 2).mT @ by_camera.flatten(1, 2)))
    equations.hessian[poses, poses] += own - (shared.T / (weight.sum((0, 1)) + 1e-6)) @ shared
    equations.gradient[poses] += (residual.flatten(1)[:, None] @ weighted.flatten(1, 2)).flatten()
