"""Made-up registrations for blanked number plates, which would give an inserted car away."""

from __future__ import annotations

import random
from dataclasses import dataclass
from functools import lru_cache

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.body.parts import Part
from unposed3d.geometry.images import LUMA, sample
from unposed3d.scene.cars.caching import per_vehicle
from unposed3d.scene.harmonizing.distillation import to_pixels

LETTERS, DIGITS = "ABCDEFGHJKLMNPRSTUVXYZ", "0123456789"
FEWEST_SPLATS = 100
WRITING = (0.8, 0.08)  # the share of a plate's width that it fills, and its height in metres
BLANK = 0.12  # the spread of brightness, as a share of it, under which a plate has no writing
PIXELS = (48, 12)  # of the writing, about as fine as the splats
INK = 0.1  # of the plate's own brightness


@dataclass(frozen=True, eq=False)
class _Plate:
    splats: Tensor  # indices
    pixels: Tensor  # [n, 2], of each in a picture of the writing


def registration(seed: str) -> str:
    chance = random.Random(seed)
    return "".join([*chance.choices(LETTERS, k=3), " ", *chance.choices(DIGITS, k=3)])


def with_registration(vehicle: Vehicle, colors: Tensor, text: str) -> Tensor:
    """`colors` [N, 3] of the vehicle's splats, with the text on each plate that is blank."""
    colors = colors.clone()
    for plate in _blank_plates(vehicle):
        colors[plate.splats] *= 1 - (1 - INK) * sample(_writing(text), plate.pixels, padding="zeros").T
    return colors


@per_vehicle
def _blank_plates(vehicle: Vehicle) -> list[_Plate]:
    plates, (x, y, z) = [], vehicle.splats.means.T
    for end in (1, -1):
        splats = ((vehicle.body_for("a plate").parts == Part.PLATE) & (end * x > 0)).nonzero()[:, 0]
        if len(splats) < FEWEST_SPLATS:
            continue
        width = 4 * y[splats].abs().median()  # which strays don't move
        places = torch.stack([end * y[splats] / (WRITING[0] * width), (z[splats].median() - z[splats]) / WRITING[1]], 1)
        brightness = vehicle.splats.colors[splats[(places.abs() < 0.4).all(1)]] @ torch.tensor(LUMA)
        if len(brightness) > 1 and brightness.std() < BLANK * brightness.mean():
            plates.append(_Plate(splats, (places + 0.5) * torch.tensor(PIXELS)))
    return plates


@lru_cache(maxsize=64)
def _writing(text: str) -> Tensor:
    """The share of ink [1, H, W]."""
    canvas = Image.new("L", (48 * len(text), 64))
    ImageDraw.Draw(canvas).text((4, 0), text, 255, ImageFont.load_default(48), stroke_width=1)
    return to_pixels(canvas.crop(canvas.getbbox()).resize(PIXELS))
