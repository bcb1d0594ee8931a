"""Reading and smoothing images at continuous positions."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

LUMA = (0.299, 0.587, 0.114)
IMAGENET_STATISTICS = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def sample(image: Tensor, pixels: Tensor, padding: str = "border", mode: str = "bilinear") -> Tensor:
    """Values [C, ...] of `image` [C, H, W] at (x, y) `pixels` [..., 2]."""
    height, width = image.shape[-2:]
    grid = pixels.reshape(1, 1, -1, 2) * pixels.new_tensor([2 / width, 2 / height]) - 1
    values = F.grid_sample(image[None], grid, mode, padding, align_corners=False)
    return values.reshape(len(image), *pixels.shape[:-1])


def pixel_centres(width: int, height: int) -> Tensor:
    """(x, y) of every pixel [H, W, 2]."""
    return torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1) + 0.5


def blur(image: Tensor, sigma: float) -> Tensor:
    """Gaussian blur over the last two dimensions, repeating the edge."""
    return torch.from_numpy(ndimage.gaussian_filter(image.numpy(), sigma, mode="nearest", truncate=2.5, axes=(-2, -1)))


def resize(layers: Tensor, width: int, height: int) -> Tensor:
    """An image [C, H, W] at another size, without aliasing."""
    if layers.shape[-2:] == (height, width):
        return layers
    return F.interpolate(layers[None], (height, width), mode="bilinear", antialias=True)[0]


def luma(image: Tensor) -> Tensor:
    """Brightness [..., 1, H, W] of RGB [..., 3, H, W]."""
    return (image * image.new_tensor(LUMA).view(3, 1, 1)).sum(-3, keepdim=True)


def ramp(values: Tensor, low: float, high: float) -> Tensor:
    """0 below `low`, 1 above `high`, and linear between."""
    return ((values - low) / (high - low)).clamp(0, 1)


def imagenet_normalized(images: Tensor) -> Tensor:
    mean, deviation = images.new_tensor(IMAGENET_STATISTICS).view(2, 3, 1, 1)
    return (images - mean) / deviation


def mask_box(mask: Tensor) -> Tensor:
    """The tight (x0, y0, x1, y1) of a mask [H, W]."""
    columns, rows = mask.any(0).nonzero(), mask.any(1).nonzero()
    return torch.cat([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1]).float()
