"""The wheel term: a rim is a circle about its hub, so a ring of points should look the same all the way round.

That centres the wheels, and the ellipse that a rim makes says which way the camera faces.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from unposed3d.body import Shape
from unposed3d.geometry import Cameras
from unposed3d.geometry.images import sample
from unposed3d.reconstruction.shape.camera_corrections import sensitivity
from unposed3d.reconstruction.shape.equations import cauchy_weight

RINGS = torch.linspace(0.54, 0.88, 10)  # in wheel radii
RING_POINTS = 28
RECESS = 0.04  # of the rim behind the tyre's wall, in wheel radii
MIN_FACING = 0.25
NOISE = 0.5
STRENGTH = 0.6


def rim_points(shape: Shape) -> Tensor:
    """[..., rings, 2 × RING_POINTS, 3]: each ring on both left wheels. Linear in the shape's vector."""
    angle = torch.arange(RING_POINTS) * 2 * math.pi / RING_POINTS + 7 * RINGS[:, None]
    x, z = RINGS[:, None] * angle.cos(), RINGS[:, None] * angle.sin()
    offsets = torch.stack([x, torch.full_like(x, -RECESS), z], -1)[:, None]
    hubs = shape.hubs[..., None, :, None, :]
    return (hubs + hubs[..., 2:] * offsets).flatten(-3, -2)


def rim_residuals(camera: Cameras, edges: Tensor, points: Tensor, basis: Tensor) -> tuple[Tensor, ...] | None:
    """Arguments for `NormalEquations.add`, or None if the camera sees no wheel's face.

    `points` are `rim_points`, and `basis` [rings, points, 3, modes] is how the modes move them.
    """
    side = torch.tensor([1, camera.position[1].sign(), 1])
    flat = (points * side).flatten(0, 1)
    facing = camera.facing(flat, side * torch.tensor([0, 1, 0]))
    if facing.max() <= MIN_FACING:
        return None
    camera = camera.resized(edges.shape[2], edges.shape[1])
    samples = sample(edges, camera.project(flat)[0], padding="zeros")
    derivative = sensitivity(camera, flat, samples[1:3].T)
    by_mode = ((derivative.to_point * side)[:, None] @ basis.flatten(0, 1))[:, 0]
    columns = torch.cat([by_mode, derivative.to_camera, samples[0, :, None]], 1).unflatten(0, points.shape[:2])
    weight = ((facing - MIN_FACING).clamp_min(0) * samples[3]).view(*points.shape[:2], 1)
    centred = (columns - (columns * weight).sum(1, True) / (weight.sum(1, True) + 1e-6)).flatten(0, 1)
    by_mode, by_camera, residual = centred.split([by_mode.shape[1], derivative.to_camera.shape[1], 1], 1)
    return by_mode, by_camera, residual[:, 0], STRENGTH * weight.flatten() * cauchy_weight(residual[:, 0], NOISE)
