"""How alike two batches of RGB images [B, 3, H, W] are. Each measure gives one value per image."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

SSIM_WINDOW, SSIM_SIGMA = 11, 1.5
SSIM_FLOORS = (0.01**2, 0.03**2)


def psnr(first: Tensor, second: Tensor) -> Tensor:
    return -10 * (first - second).square().mean((1, 2, 3)).clamp_min(1e-10).log10()


def _window_matrix(length: int) -> Tensor:
    """[length - 10, length]: each row averages one whole Gaussian window."""
    kernel = torch.softmax(-0.5 * ((torch.arange(SSIM_WINDOW) - SSIM_WINDOW // 2) / SSIM_SIGMA) ** 2, 0)
    return F.conv1d(torch.eye(length)[:, None], kernel.view(1, 1, -1))[:, 0].T


def ssim(first: Tensor, second: Tensor) -> Tensor:
    down, across = (_window_matrix(length).to(first.device) for length in first.shape[-2:])
    moments = torch.stack([first, second, first**2 + second**2, first * second])
    mean_a, mean_b, squares, product = down @ moments @ across.T
    mean_squares, mean_product = mean_a**2 + mean_b**2, mean_a * mean_b
    brightness = (2 * mean_product + SSIM_FLOORS[0]) / (mean_squares + SSIM_FLOORS[0])
    structure = (2 * (product - mean_product) + SSIM_FLOORS[1]) / (squares - mean_squares + SSIM_FLOORS[1])
    return (brightness * structure).mean((1, 2, 3))
