"""Preparing pixels for pretrained networks."""

import torch.nn.functional as F
from torch import Tensor


def resize_bytes(pixels: Tensor, width: int, height: int) -> Tensor:
    """uint8 [3, H, W] to floats from 0 to 1 [1, 3, height, width]. Resampling bytes is the fast path."""
    much_smaller = pixels.shape[1] > 2 * height and pixels.shape[2] > 2 * width
    mode = "bilinear" if much_smaller else "bicubic"  # the narrower filter halves the work on large photos
    return F.interpolate(pixels[None], (height, width), mode=mode, antialias=True) / 255
