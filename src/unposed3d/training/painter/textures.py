"""The texture that the painter should give each fitted car: what was photographed, tidied.

The photos see roofs only at a glance, where any paint mirrors the ceiling, and never see floors. They also
show a dealer's plate, which must not be learned.
"""

from __future__ import annotations

import torch
from torch import Tensor

from unposed3d.body import Surface
from unposed3d.body.parts import Part
from unposed3d.body.plates import plate_area
from unposed3d.body.splatting import SHADE
from unposed3d.body.surface import SHELL, SHELL_WIDTH, WING_MIRROR
from unposed3d.geometry.images import blur, ramp
from unposed3d.training.cache import Record
from unposed3d.training.painter.labelling import FittedCar

BLANK_PLATE = torch.tensor([0.82, 0.84, 0.85])
PLATE_SIZE = (0.335, 0.175)  # metres: a North American plate in its frame
SKY_SHEEN = 0.13  # how much lighter paint looks where it faces up
BED_COVER = 0.1


def find_plate(surface: Surface, colors: Tensor, end: float) -> float:
    """The height of the dealer's white and cyan plate on one end of the car, or 0 if there is none."""
    x, y, _ = surface.points.unbind(-1)
    strip = (y < PLATE_SIZE[0] / 2) & (end * x > 1) & (end * surface.normals[..., 0] > 0.35)
    red, green, blue = colors[..., strip].transpose(0, 1)
    cyan = ((blue - red > 0.09) & (green > 0.42) & (blue > 0.52)).float().mean(0)
    white = (torch.minimum(red, blue) > 0.48).float().mean(0)
    heights = torch.arange(0.25, 1.3, 0.005)
    inside = plate_area(surface.points[strip].T, end, heights[:, None], (0.3, 0.15))
    inside = inside / inside.sum(1, keepdim=True).clamp_min(50)
    best = (inside @ (white + 2 * cyan)).argmax()
    return float(heights[best]) if inside[best] @ cyan > 0.02 and inside[best] @ white > 0.25 else 0.0


def _bed(car: FittedCar) -> Tensor:
    """Soft cover [H, W] of the shell over a pickup's bed."""
    x, y, _, _, _, facing_up = car.geometry
    _, width, height = car.surface.shape.size
    deck = ramp(facing_up, 0.7, 0.8) * (height - car.surface.points[:, :SHELL_WIDTH, 2] > 0.3)
    is_pickup = deck[(x > -0.27) & (x < -0.2) & (y < 0.3)].sum() > 200 and height > 1.6
    return deck * is_pickup * (x < 0) * ramp(x, -0.47, -0.465) * ramp(width / 2 - y, 0.28, 0.3)


def tidy_texture(fit: Record, parts: Tensor) -> Record:
    car = FittedCar.of(fit)
    colors, quality, parts = fit["colors"].float(), fit["quality"].float(), parts.clone()
    one_hot = torch.eye(len(Part))[..., None, None]
    facing_up, bed = car.surface.normals[..., 2], torch.zeros(parts.shape[1:])
    bed[SHELL] = _bed(car)
    parts = torch.lerp(parts, one_hot[Part.TRIM], bed)

    glass = (parts[Part.GLASS][SHELL] > 0.5) & (car.quality > 0.3)
    plain = torch.full((len(Part), 3), SHADE)
    plain[[Part.PAINT, Part.LAMP]] = car.paint + SKY_SHEEN * (1 - car.paint)
    plain[Part.GLASS] = car.colors[:, glass].median(1).values if glass.any() else 0.3
    guess = torch.einsum("phw,pc->chw", parts, plain)
    guess = torch.lerp(guess, torch.tensor(SHADE), ramp(-facing_up, 0.3, 0.7))
    guess[WING_MIRROR] = car.paint.view(3, 1, 1) / 2

    quality = torch.minimum(quality, blur(quality, 2))
    glare = parts[Part.PAINT] * ramp(facing_up, 0.6, 0.85)
    trust = torch.lerp(ramp(quality, 0.06, 0.2), ramp(quality, 0.14, 0.55), glare)
    texture = torch.lerp(torch.lerp(guess, colors, trust), torch.tensor(BED_COVER), bed)

    points = car.surface.points.movedim(-1, 0)
    plate_heights = torch.tensor([find_plate(car.surface, colors, end) for end in (1, -1)])
    for end, height in zip((1, -1), plate_heights, strict=True):
        plate = plate_area(points, end, height, PLATE_SIZE) * (height > 0) * (facing_up > -0.9)
        texture = torch.lerp(texture, BLANK_PLATE.view(3, 1, 1), plate)
        parts = torch.lerp(parts, one_hot[Part.PLATE], plate)
    return {
        "shape": fit["shape"],
        "texture": texture.half(),
        "parts": parts.half(),
        "paint": car.paint,
    }
