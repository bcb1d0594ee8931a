"""Cutting out and preparing pixels for networks."""

import math
from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from unposed3d.photos.regions import Box, clip_box


def box_around(box: Sequence[float], margin: float, pixels: Tensor) -> Box:
    """`box` with the share `margin` of its size added on each side, cut to an image [..., H, W]."""
    x0, y0, x1, y1 = map(float, box)
    across, down = margin * (x1 - x0), margin * (y1 - y0)
    return clip_box((x0 - across, y0 - down, x1 + across, y1 + down), pixels.shape[-1], pixels.shape[-2])


def boxes_meet(one: Box, other: Box) -> bool:
    return max(one[0], other[0]) < min(one[2], other[2]) and max(one[1], other[1]) < min(one[3], other[3])


def mean_side(box: Sequence[float]) -> float:
    """Of the square with the box's area."""
    x0, y0, x1, y1 = box
    return math.sqrt((x1 - x0) * (y1 - y0))


def resize_bytes(pixels: Tensor, width: int, height: int) -> Tensor:
    """uint8 [3, H, W] to floats from 0 to 1 [1, 3, height, width]. Resampling bytes is the fast path."""
    much_smaller = pixels.shape[1] > 2 * height and pixels.shape[2] > 2 * width
    mode = "bilinear" if much_smaller else "bicubic"  # the narrower filter halves the work on large photos
    return F.interpolate(pixels[None], (height, width), mode=mode, antialias=True) / 255
