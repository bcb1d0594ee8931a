"""Pinhole cameras with OpenCV axes (x right, y down, z forward) and pixel centres at index + 0.5."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import roma
import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Cameras:
    """A batch of cameras, of any shape, that share one image size."""

    world_to_camera: Tensor  # [..., 4, 4]
    intrinsics: Tensor  # [..., 3, 3], pixels
    width: int
    height: int

    def __len__(self) -> int:
        return len(self.world_to_camera)

    def __getitem__(self, index: int | slice | tuple[slice, ...] | list[int] | Tensor | None) -> Cameras:
        return replace(self, world_to_camera=self.world_to_camera[index], intrinsics=self.intrinsics[index])

    @property
    def rotation(self) -> Tensor:
        return self.world_to_camera[..., :3, :3]

    @property
    def translation(self) -> Tensor:
        return self.world_to_camera[..., :3, 3]

    @property
    def focal(self) -> Tensor:
        """(fx, fy) [..., 2]."""
        return self.intrinsics.diagonal(dim1=-2, dim2=-1)[..., :2]

    @property
    def principal_point(self) -> Tensor:
        return self.intrinsics[..., :2, 2]

    @property
    def position(self) -> Tensor:
        """Where each camera stands in the world [..., 3]."""
        return -(self.translation.unsqueeze(-2) @ self.rotation).squeeze(-2)

    @property
    def azimuth(self) -> Tensor:
        """Radians about the z axis: 0 in front of the car, π/2 on its left."""
        return torch.atan2(self.position[..., 1], self.position[..., 0])

    def to_camera_frame(self, points: Tensor) -> Tensor:
        """World points [..., N, 3] in each camera's axes."""
        return points @ self.rotation.mT + self.translation.unsqueeze(-2)

    def project(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Pixels [..., N, 2] and depths [..., N] of world points [..., N, 3]."""
        homogeneous = self.to_camera_frame(points) @ self.intrinsics.mT
        depth = homogeneous[..., 2]
        return homogeneous[..., :2] / depth.clamp_min(1e-6).unsqueeze(-1), depth

    def facing(self, points: Tensor, normals: Tensor) -> Tensor:
        """The cosine [..., N] between each surface normal and the direction to the camera."""
        sight, ones = self.position.unsqueeze(-2) - points, points.new_ones(3)
        return (sight * normals) @ ones * (sight.square() @ ones).rsqrt()

    def resized(self, width: int, height: int) -> Cameras:
        """The same views at another resolution."""
        scale = self.intrinsics.new_tensor([[width / self.width], [height / self.height], [1.0]])
        return Cameras(self.world_to_camera, self.intrinsics * scale, width, height)

    def scaled(self, factor: float) -> Cameras:
        """The cameras that see the same images once the world is enlarged about its origin."""
        return replace(self, world_to_camera=rigid_matrix(self.rotation, self.translation * factor))

    @staticmethod
    def stack(cameras: Sequence[Cameras]) -> Cameras:
        return replace(
            cameras[0],
            world_to_camera=torch.stack([camera.world_to_camera for camera in cameras]),
            intrinsics=torch.stack([camera.intrinsics for camera in cameras]),
        )


def azimuth_error(first: Cameras, second: Cameras) -> Tensor:
    """Degrees, from 0 to 180."""
    return ((torch.rad2deg(first.azimuth - second.azimuth) + 180) % 360 - 180).abs()


def camera_errors(found: Cameras, true: Cameras) -> dict[str, Tensor]:
    """Degrees of rotation, and relative errors of the distance from the origin and of the focal length."""
    return {
        "rotation": roma.rotmat_geodesic_distance(found.rotation, true.rotation).rad2deg(),
        "distance": (found.position.norm(dim=-1) / true.position.norm(dim=-1) - 1).abs(),
        "focal": (found.focal[..., 1] / true.focal[..., 1] - 1).abs(),
    }


def rigid_matrix(rotation: Tensor, translation: Tensor) -> Tensor:
    """[..., 4, 4] from a rotation [..., 3, 3] and a translation [..., 3]."""
    top = torch.cat([rotation, translation.unsqueeze(-1)], -1)
    return torch.cat([top, top.new_tensor([0, 0, 0, 1]).expand_as(top[..., :1, :])], -2)


def intrinsic_matrix(focal: Tensor, principal_point: Tensor) -> Tensor:
    """[..., 3, 3] from (fx, fy) and (cx, cy), each [..., 2]."""
    (fx, fy), (cx, cy) = (pair.unbind(-1) for pair in torch.broadcast_tensors(focal, principal_point))
    zero, one = torch.zeros_like(fx), torch.ones_like(fx)
    return torch.stack([fx, zero, cx, zero, fy, cy, zero, zero, one], -1).unflatten(-1, (3, 3))


def look_at(position: Tensor, target: Tensor) -> Tensor:
    """World-to-camera matrices of level cameras at `position` [..., 3] that face `target`."""
    forward = F.normalize(target - position, dim=-1)
    right = F.normalize(torch.linalg.cross(forward, forward.new_tensor([0, 0, 1]).expand_as(forward)), dim=-1)
    rotation = torch.stack([right, torch.linalg.cross(forward, right), forward], -2)
    return rigid_matrix(rotation, -(rotation @ position.unsqueeze(-1)).squeeze(-1))


def orbit(azimuth: Tensor, elevation: Tensor, distance: Tensor | float, target: Tensor) -> Tensor:
    """World-to-camera matrices on a sphere around `target`. Angles are in radians."""
    azimuth, elevation = torch.broadcast_tensors(azimuth, elevation)
    level = elevation.cos()
    outward = torch.stack([level * azimuth.cos(), level * azimuth.sin(), elevation.sin()], -1)
    return look_at(target + outward * torch.as_tensor(distance).unsqueeze(-1), target)


def turn_towards(ray: Tensor) -> Tensor:
    """The smallest rotation [3, 3] of a camera's axes that puts `ray` on its optical axis."""
    halfway = F.normalize(F.normalize(ray, dim=0) + torch.tensor([0.0, 0, 1]), dim=0)
    return roma.unitquat_to_rotmat(torch.stack([halfway[1], -halfway[0], torch.zeros(()), halfway[2]]))


def turned(camera: Cameras, turn: Tensor) -> Cameras:
    return replace(camera, world_to_camera=rigid_matrix(turn, torch.zeros_like(turn[..., 0])) @ camera.world_to_camera)


def guessed_camera(width: int, height: int, focal: float | None = None) -> Cameras:
    """A photo's camera at the origin, centred, and by default with an ordinary lens."""
    focal = focal or float(max(width, height))
    return Cameras(
        torch.eye(4), intrinsic_matrix(torch.full((2,), focal), torch.tensor([width, height]) / 2), width, height
    )
