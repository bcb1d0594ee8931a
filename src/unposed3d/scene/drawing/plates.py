"""Made-up registrations for blanked number plates, which would give an inserted car away."""

from __future__ import annotations

import random
from dataclasses import dataclass
from functools import lru_cache

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.asset.caching import per_vehicle
from unposed3d.body.parts import Part
from unposed3d.body.skin import areas_of, weighted_median
from unposed3d.body.splatting import SPREAD
from unposed3d.geometry.images import LUMA, sample
from unposed3d.scene.harmonizing.distillation import to_pixels

LETTERS, DIGITS = "ABCDEFGHJKLMNPRSTUVXYZ", "0123456789"
SMALLEST = 0.01  # square metres; less is a stray label
WRITING = (0.8, 0.08)  # the share of a plate's width that it fills, and its height in metres
BLANK = 0.12  # the spread of brightness, as a share of it, under which a plate has no writing
PIXELS = (72, 18)  # of the writing
INK = 0.03  # of the plate's own base colour


@dataclass(frozen=True, eq=False)
class _Plate:
    end: int  # 1 at the front, -1 at the rear
    centre: Tensor  # [3]
    width: float


def registration(seed: str) -> str:
    chance = random.Random(seed)
    return "".join([*chance.choices(LETTERS, k=3), " ", *chance.choices(DIGITS, k=3)])


def lettering(vehicle: Vehicle, text: str, points: Tensor) -> Tensor:
    """Factors [N, 1] on the colour at `points` [N, 3], which write the text on each plate that is blank."""
    factors, writing = torch.ones(len(points), 1), _writing(text)
    for plate in _blank_plates(vehicle):
        near = ((points - plate.centre).norm(dim=1) < plate.width / 2).nonzero()[:, 0]
        pixels = (_places(plate, points[near]) + 0.5) * torch.tensor(PIXELS)
        factors[near] = 1 - (1 - INK) * sample(writing, pixels, padding="zeros").T
    return factors


def _places(plate: _Plate, points: Tensor) -> Tensor:
    """Where `points` [N, 3] lie in the writing [N, 2], from -0.5 to 0.5."""
    return (points - plate.centre)[:, 1:] / torch.tensor([plate.end * WRITING[0] * plate.width, -WRITING[1]])


@per_vehicle
def _blank_plates(vehicle: Vehicle) -> list[_Plate]:
    plates, is_plate = [], vehicle.body_for("a plate").parts == Part.PLATE
    for end in (1, -1):
        splats = vehicle.splats[is_plate & (end * vehicle.splats.means[:, 0] > 0)]
        areas = areas_of(splats)
        if areas.sum() < SMALLEST * SPREAD**2:
            continue
        width = 4 * float(weighted_median(splats.means[:, 1].abs(), areas))  # which strays don't move
        plate = _Plate(end, weighted_median(splats.means, areas) * torch.tensor([1, 0, 1]), width)
        brightness = splats.colors[(_places(plate, splats.means).abs() < 0.4).all(1)] @ torch.tensor(LUMA)
        if len(brightness) > 1 and brightness.std() < BLANK * brightness.mean():
            plates.append(plate)
    return plates


@lru_cache(maxsize=64)
def _writing(text: str) -> Tensor:
    """The share of ink [1, H, W]."""
    canvas = Image.new("L", (48 * len(text), 64))
    ImageDraw.Draw(canvas).text((4, 0), text, 255, ImageFont.load_default(48), stroke_width=1)
    return to_pixels(canvas.crop(canvas.getbbox()).resize(PIXELS))
