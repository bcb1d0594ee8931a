"""Seven corrections to a camera, and how each moves a point's image."""

from __future__ import annotations

from dataclasses import dataclass, replace

import roma
import torch
from torch import Tensor

from unposed3d.geometry import Cameras, intrinsic_matrix, rigid_matrix

CORRECTIONS = 7  # turn about the car (3), shift (2), log distance, log dolly zoom
PIVOT = torch.tensor([0.0, 0.0, 0.7])  # about the middle of a car


def pivot_in(camera: Cameras) -> Tensor:
    """The middle of the car, in an unbatched camera's axes."""
    return camera.rotation @ PIVOT + camera.translation


def metres_per_pixel(camera: Cameras) -> float:
    return float(pivot_in(camera)[2] / camera.focal.mean())


def corrected(camera: Cameras, correction: Tensor) -> Cameras:
    turn, shift, log_distance, log_zoom = correction.split([3, 2, 1, 1])
    rotation = roma.rotvec_to_rotmat(turn) @ camera.rotation
    pivot = pivot_in(camera) * log_distance.exp()
    pivot = torch.cat([pivot[:2] + shift, pivot[2:] * log_zoom.exp()])
    return replace(
        camera,
        world_to_camera=rigid_matrix(rotation, pivot - rotation @ PIVOT),
        intrinsics=intrinsic_matrix(camera.focal * log_zoom.exp(), camera.principal_point),
    )


@dataclass(frozen=True)
class Sensitivity:
    """Derivatives of N quantities that each depend on where one point lands in the image."""

    to_point: Tensor  # [N, 3]
    to_camera: Tensor  # [N, CORRECTIONS]


def sensitivity(camera: Cameras, points: Tensor, per_pixel: Tensor) -> Sensitivity:
    """Chain the quantities' image gradients `per_pixel` [N, 2] through the projection of `points` [N, 3]."""
    local, pivot = camera.to_camera_frame(points), pivot_in(camera)
    lateral = per_pixel * camera.focal / local[:, 2:]
    by_zoom = (lateral * local[:, :2]).sum(-1, keepdim=True)
    by_local = torch.cat([lateral, -by_zoom / local[:, 2:]], -1)
    by_correction = [
        torch.linalg.cross(local - pivot, by_local),
        lateral,
        by_local @ pivot[:, None],
        by_local[:, 2:] * pivot[2] + by_zoom,
    ]
    return Sensitivity(by_local @ camera.rotation, torch.cat(by_correction, -1))
