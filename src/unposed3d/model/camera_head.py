"""Decodes each camera token to a rotation, a translation and a field of view."""

from __future__ import annotations

from dataclasses import dataclass

import roma
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.geometry import Cameras, intrinsic_matrix, rigid_matrix
from unposed3d.model.layers import head

LENS_FEATURES = 3
TYPICAL_LOG_FOV = -1.9  # see CameraCode.log_fov
FROM_THE_FRONT = torch.tensor([[0.0, 1, 0], [0, 0, -1], [-1, 0, 0]])  # world to camera, at azimuth 0


def _half_extent(crops: Cameras) -> Tensor:
    """Tangents of half the horizontal and vertical fields of view [..., 2]."""
    return torch.tensor([crops.width, crops.height]) / (2 * crops.focal)


def describe_lens(crops: Cameras, focal_known: Tensor) -> Tensor:
    """What the network is told of each crop [..., LENS_FEATURES]: its stretch and, if known, its view angle."""
    across, down = _half_extent(crops).log().unbind(-1)
    known = focal_known.float()
    return torch.stack([3 * (across - down - 0.7), known, 2 * known * (down - TYPICAL_LOG_FOV)], -1)


def heading_of(cameras: Cameras) -> Tensor:
    """The (cos, sin) [..., 2] of each camera's azimuth."""
    return torch.stack([cameras.azimuth.cos(), cameras.azimuth.sin()], -1)


@dataclass(frozen=True)
class CameraCode:
    """Crop cameras in terms that don't depend on the car's size."""

    xyzw: Tensor  # [..., 4], world to camera
    translation: Tensor  # [..., 3]: the box's centre in the crop (-1 to 1), and the log of its share of the height
    log_fov: Tensor  # [..., 1], the log tangent of half the vertical field of view

    def __getitem__(self, index: tuple[int | slice, int | slice]) -> CameraCode:
        return CameraCode(self.xyzw[index], self.translation[index], self.log_fov[index])

    @staticmethod
    def encode(crops: Cameras, car_height: Tensor) -> CameraCode:
        centre = crops.translation + crops.rotation[..., 2] * car_height.unsqueeze(-1) / 2
        half = _half_extent(crops)
        share = car_height.unsqueeze(-1) / (2 * centre[..., 2:] * half[..., 1:])
        translation = torch.cat([centre[..., :2] / (centre[..., 2:] * half), share.log()], -1)
        return CameraCode(roma.rotmat_to_unitquat(crops.rotation), translation, half[..., 1:].log())

    def decode(self, crops: Cameras, car_height: Tensor) -> Cameras:
        """Cameras with the image size and stretch of `crops`."""
        half = _half_extent(crops)
        half = half / half[..., 1:] * self.log_fov.exp()
        depth = car_height.unsqueeze(-1) / (2 * self.translation[..., 2:].exp() * half[..., 1:])
        centre = torch.cat([self.translation[..., :2] * half * depth, depth], -1)
        rotation = roma.unitquat_to_rotmat(self.xyzw)
        pose = rigid_matrix(rotation, centre - rotation[..., 2] * car_height.unsqueeze(-1) / 2)
        middle = torch.tensor([crops.width, crops.height]) / 2
        return Cameras(pose, intrinsic_matrix(middle / half, middle), crops.width, crops.height)


class CameraHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = head(width, 8)

    def forward(self, tokens: Tensor) -> tuple[CameraCode, Tensor]:
        """The cameras, and the raw (cos, sin) [..., 2] of their azimuths, which shrinks when unsure."""
        heading, tilts, translation, fov = self.mlp(tokens).float().split([2, 2, 3, 1], -1)
        # A quaternion regressed directly must jump somewhere on the way round the car; this doesn't.
        cos, sin = F.normalize(heading + heading.new_tensor([0.05, 0]), dim=-1).unbind(-1)
        angles = torch.cat([-torch.atan2(sin, cos).unsqueeze(-1), 0.3 * tilts], -1)
        about_car, elevation, roll = (angles.unsqueeze(-1) * torch.eye(3)[[2, 0, 2]].to(angles)).unbind(-2)
        front = roma.rotmat_to_unitquat(FROM_THE_FRONT).to(cos).expand(*cos.shape, 4)
        roll, elevation, about_car = map(roma.rotvec_to_unitquat, (roll, elevation, about_car))
        xyzw = roma.quat_composition([roll, elevation, front, about_car])
        return CameraCode(xyzw, 0.3 * translation, fov + TYPICAL_LOG_FOV), heading
