"""The little that the bundled teacher sees of a picture: a thumbnail of the car, and tones of its surroundings."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry.images import luma, mask_box, pixel_centres, ramp, resize

CAR_SIZE = (48, 32)  # width and height; the car's box is stretched to it
SCENE_SIZE = (32, 24)  # the box fills the middle half of each side
DARKEST = 0.03  # added before taking logarithms
GROUND_SHARES = SKYLINE_SHARES = (0, 0.15, 0.35, 0.55, 0.75, 0.9, 1)
CAR_SHARES = (0, 0.02, 0.08, 0.2, 0.4, 0.6, 0.8, 0.92, 0.98, 1)
TONES = 3 * (len(GROUND_SHARES) + len(SKYLINE_SHARES) + len(CAR_SHARES) - 3) + 1


def chart(size: tuple[int, int]) -> Tensor:
    """x and y [2, H, W], each from -1 to 1."""
    return (2 * pixel_centres(*size) / torch.tensor(size) - 1).permute(2, 0, 1)


def _thumbnail(image: Tensor, weight: Tensor, size: tuple[int, int]) -> Tensor:
    """Colours, mixed only from pixels that have weight, and then the weight [4, H, W]."""
    color, weight = resize(torch.cat([image * weight, weight[None]]), *size).split(3)
    return torch.cat([color / weight.clamp_min(1e-4), weight])


def car_thumbnail(image: Tensor, mask: Tensor) -> Tensor:
    """Layers [C, H, W] within the mask's box, and last a weight that leaves the car's rim out."""
    x0, y0, x1, y1 = mask_box(mask > 0.5).int().tolist()
    layers = resize(torch.cat([image, mask[None]])[:, y0:y1, x0:x1], *CAR_SIZE)
    return torch.cat([layers[:-1], ramp(layers[-1:], 0.8, 1)])


def scene_thumbnail(image: Tensor, mask: Tensor) -> Tensor:
    """Colours around the car, and a weight that is 0 on the car and beyond the picture [4, H, W]."""
    x0, y0, x1, y1 = mask_box(mask > 0.5).int().tolist()
    across, down = (x1 - x0) // 2, (y1 - y0) // 2
    clear = 1 - F.max_pool2d(mask[None], 5, 1, 2)
    margins = (across - x0, x1 + across - mask.shape[1], down - y0, y1 + down - mask.shape[0])
    window = F.pad(torch.cat([image, clear]), margins)
    return _thumbnail(window[:3], window[3], SCENE_SIZE)


def log_colors(colors: Tensor) -> Tensor:
    """Log brightness and two log ratios of colour [..., 3, H, W], each of about unit size."""
    red, green, blue = (colors + DARKEST).log().unbind(-3)
    return torch.stack([(red + 2 * green + blue) / 3 + 1.5, 4 * (red - blue), 4 * (2 * green - red - blue)], -3)


def _graded(colors: Tensor, weight: Tensor, shares: tuple[float, ...]) -> Tensor:
    """The mean log colours [B, 3 × grades] of pixels sorted by brightness and split at `shares` of their weight."""
    order = luma(colors).flatten(1).argsort(1)
    weight = F.normalize(weight.flatten(1).gather(1, order) + 1e-9, p=1, dim=1)
    edges = torch.tensor(shares)[:, None]
    below = F.pad(weight.cumsum(1), (1, 0))[:, None].clamp(edges[:-1], edges[1:])
    grades = below.diff(dim=-1) / edges.diff(dim=0)
    return (grades @ log_colors(colors).flatten(2).gather(2, order[:, None].expand(-1, 3, -1)).mT).flatten(1)


def tones(car: Tensor, scene: Tensor) -> Tensor:
    """Colours from dark to bright [B, TONES] of the ground, of what is behind the car, and of the car.

    They hide the scene's layout, so that roughly drawn streets and real ones look alike to the teacher.
    """
    x, y = chart(SCENE_SIZE)
    colors, clear = scene[:, :3], scene[:, 3]
    vividness = log_colors(colors)[:, 1:].square().sum(1)
    grey = clear / (1 + vividness / 2)  # grass and paint say little about the light
    ground = (-((y - 0.55) / 0.25).square() - (x / 0.9).square()).exp()
    return torch.cat(
        [
            _graded(colors, grey * ground, GROUND_SHARES),
            _graded(colors, grey * ramp(-y, -0.2, 0.2), SKYLINE_SHARES),
            _graded(car[:, :3], car[:, 3], CAR_SHARES),
            # How much ground shows. In a tight crop it is mostly the car's own shadow.
            4 * (clear * ground).sum((1, 2))[:, None] / ground.sum() - 2,
        ],
        1,
    )
