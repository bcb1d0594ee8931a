"""Random scenes for the renderer's tests."""

from dataclasses import replace

import torch
from torch import Tensor

from unposed3d.geometry import Cameras, Splats, intrinsic_matrix, orbit
from unposed3d.render import Rendering


def random_splats(*shape: int, degree: int = 0, max_opacity: float = 0.95) -> Splats:
    return Splats(
        means=0.5 * torch.randn(*shape, 3),
        wxyz=torch.randn(*shape, 4),
        scales=0.01 + 0.15 * torch.rand(*shape, 3),
        opacities=max_opacity * torch.rand(shape),
        sh=0.5 * torch.randn(*shape, (degree + 1) ** 2, 3),
    )


def random_cameras(*shape: int, width: int = 45, height: int = 38) -> Cameras:
    """Cameras that face the origin from 5 m, with unequal focal lengths and off-centre principal points."""
    poses = orbit(2 * torch.pi * torch.rand(shape), torch.rand(shape) - 0.5, 5.0, torch.zeros(3))
    focal = max(width, height) * (1.2 + 0.5 * torch.rand(*shape, 2))
    centre = torch.tensor([width, height]) * (0.4 + 0.2 * torch.rand(*shape, 2))
    return Cameras(poses, intrinsic_matrix(focal, centre), width, height)


def with_gradients(splats: Splats, cameras: Cameras) -> tuple[Splats, Cameras, dict[str, Tensor]]:
    """Copies that require gradients, and their tensors by name."""
    splats = splats.map(lambda attribute: attribute.clone().requires_grad_())
    matrices = {name: getattr(cameras, name).clone().requires_grad_() for name in ("world_to_camera", "intrinsics")}
    return splats, replace(cameras, **matrices), vars(splats) | matrices


def stacked(rendering: Rendering) -> Tensor:
    """Colour, alpha and depth as [..., 5, H, W]."""
    return torch.cat([rendering.color, rendering.alpha.unsqueeze(-3), rendering.depth.unsqueeze(-3)], -3)


def gradients(images: Tensor, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """The gradients of a fixed random weighting of `images`."""
    weights = torch.randn(images.shape, generator=torch.Generator().manual_seed(1))
    values = torch.autograd.grad((images * weights).sum(), list(inputs.values()))
    return dict(zip(inputs, values, strict=True))
