"""Cleaning a soft mask. Coverage is [1, 1, H, W], from 0 to 1, with the outline at 0.5."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

GUIDE_WINDOW = 5  # pixels at half resolution
GUIDE_RIDGE = 1e-3  # colour variance below which a window counts as having no edge
SMALLEST_PIECE = 0.1  # of the largest; a pole or a person can cut a car in two
MIRROR_GAP = 4  # pixels; a wing mirror's stalk can be too thin for the segmenter


def snap_to_edges(coverage: Tensor, image: Tensor) -> Tensor:
    """Move the outline onto the colour edges of `image` [1, 3, H, W], with a guided filter.

    In each small window, coverage is fitted as a linear function of colour.
    """
    colour, target = F.avg_pool2d(image, 2)[0], F.avg_pool2d(coverage, 2)[0]  # [3, h, w], [1, h, w]
    mean_colour, mean_target = _local_mean(colour), _local_mean(target)
    covariance = _local_mean(colour[:, None] * colour) - mean_colour[:, None] * mean_colour  # [3, 3, h, w]
    covariance += GUIDE_RIDGE * torch.eye(3)[..., None, None]
    slope = _solve_symmetric(covariance, _local_mean(colour * target) - mean_colour * mean_target)
    intercept = mean_target - (slope * mean_colour).sum(0)
    fit = F.interpolate(_local_mean(torch.cat([slope, intercept]))[None], image.shape[-2:], mode="bilinear")
    return ((fit[:, :3] * image).sum(1, keepdim=True) + fit[:, 3:]).clamp(0, 1)


def keep_solid_body(coverage: Tensor, cover: Tensor) -> Tensor:
    """Keep the large pieces and what nearly touches them, and fill their holes, except under the bool `cover`.

    The outline stays soft.
    """
    inside = coverage[0, 0].numpy() > 0.5
    pieces, count = ndimage.label(ndimage.maximum_filter(inside, MIRROR_GAP + 1))
    areas = np.bincount(pieces[inside], minlength=count + 1)
    body = inside & (areas >= SMALLEST_PIECE * areas.max())[pieces]
    background, _ = ndimage.label(np.pad(~body, 1, constant_values=True))
    solid = (background[1:-1, 1:-1] != background[0, 0]) & ~cover[0, 0].numpy()
    return torch.where(torch.from_numpy(solid == inside), coverage, torch.from_numpy(solid).float())


def _local_mean(planes: Tensor) -> Tensor:
    return torch.from_numpy(ndimage.uniform_filter(planes.numpy(), GUIDE_WINDOW, axes=(-2, -1)))


def _solve_symmetric(matrix: Tensor, vector: Tensor) -> Tensor:
    """Cramer's rule for matrices [3, 3, ...] and vectors [3, ...]: one tiny system a pixel."""
    adjugate = torch.linalg.cross(matrix.roll(-1, 0), matrix.roll(-2, 0), dim=1)
    return (adjugate * vector).sum(1) / (adjugate[0] * matrix[0]).sum(0)
