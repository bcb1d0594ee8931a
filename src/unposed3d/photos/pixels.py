"""Preparing pixels for pretrained networks."""

import torch
import torch.nn.functional as F
from torch import Tensor

IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


def resize(pixels: Tensor, height: int, width: int) -> Tensor:
    """uint8 [3, H, W] to floats from 0 to 1 [1, 3, height, width]. Resampling bytes is the fast path."""
    much_smaller = pixels.shape[1] > 2 * height and pixels.shape[2] > 2 * width
    mode = "bilinear" if much_smaller else "bicubic"  # the narrower filter halves the work on large photos
    return F.interpolate(pixels[None], (height, width), mode=mode, antialias=True) / 255


def normalize(image: Tensor) -> Tensor:
    return (image - IMAGENET_MEAN) / IMAGENET_STD
