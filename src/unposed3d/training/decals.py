"""Number plates and lettering, added to the painter's inputs so that it learns what to do with them."""

from __future__ import annotations

import random
import string
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from unposed3d.body import grid
from unposed3d.body.parts import Part
from unposed3d.body.plates import plate_area
from unposed3d.geometry.images import sample
from unposed3d.training.textures import BLANK_PLATE, PLATE_SIZE

# Metres: North American, European, Chinese and Japanese.
PLATE_SIZES = ((0.31, 0.16), (0.52, 0.115), (0.44, 0.14), (0.33, 0.165))
DARK, LIGHT = (0.06, 0.06, 0.1), (0.92, 0.92, 0.92)
PLATE_STYLES = (  # ground and ink
    (LIGHT, DARK), (LIGHT, DARK), (LIGHT, (0.6, 0.1, 0.1)), (LIGHT, (0.1, 0.2, 0.6)), ((0.9, 0.75, 0.15), DARK),
    ((0.1, 0.2, 0.7), LIGHT), ((0.55, 0.85, 0.6), DARK), (DARK, LIGHT), ((0.7, 0.1, 0.1), LIGHT),
)  # fmt: skip
END_COLUMNS = {1: slice(0, 48), -1: slice(400, 448)}  # where the atlas shows the front and the rear


@dataclass(frozen=True)
class Canvas:
    """One sample's maps, which the functions here change in place."""

    colors: Tensor  # [2, 3, H, W], the evidence
    quality: Tensor  # [2, 1, H, W]
    texture: Tensor  # [2, 3, H, W], the target
    parts: Tensor  # [parts, H, W]


def _random_text(width: int, height: int) -> Tensor:
    """Ink cover [1, height, width]."""
    text = "".join(random.choices(string.ascii_uppercase + 2 * string.digits, k=random.randint(5, 8)))
    image = Image.new("L", (22 * len(text), 36))
    font, stroke = ImageFont.load_default(32), random.randint(0, 1)
    ImageDraw.Draw(image).text((image.width / 2, 18), text, 255, font, "mm", stroke_width=stroke)
    return torch.from_numpy(np.array(image.resize((width, height))))[None] / 255


def swap_plate(canvas: Canvas, points: Tensor, end: int, old_height: float) -> None:
    """Show a random plate in place of the dealer's, and expect a blank one of the same size."""
    here = (..., END_COLUMNS[end])
    points, parts = points[here], canvas.parts[here]
    height = (old_height or random.uniform(0.4, 0.55)) + random.gauss(0, 0.015)
    old = plate_area(points, end, old_height, PLATE_SIZE) * (old_height > 0)
    around = plate_area(points, end, old_height, (0.5, PLATE_SIZE[1])) - old
    backing = ((canvas.texture[0][here] * around).sum((1, 2)) / (around.sum() + 1e-6)).view(3, 1, 1)

    size = random.choice(PLATE_SIZES)
    plate = plate_area(points, end, height, size)
    y, z = grid.both_sides(points.movedim(0, -1))[..., 1:].unbind(-1)
    place = torch.stack([0.5 + end * y / size[0], 0.5 - (z - height) / size[1] * random.uniform(1, 1.3)], -1)
    ink = sample(_random_text(40, 14), place * torch.tensor([40, 14]), "zeros").transpose(0, 1)
    ground, letters = torch.tensor(random.choice(PLATE_STYLES)).view(2, 3, 1, 1) * random.uniform(0.6, 1.05)
    for atlas, shown in ((canvas.colors, ground.lerp(letters, ink)), (canvas.texture, BLANK_PLATE.view(3, 1, 1))):
        atlas[here].lerp_(backing, old).lerp_(shown, plate)
    one_hot = torch.eye(len(Part))[..., None, None]
    parts.lerp_(one_hot[Part.TRIM], old).lerp_(one_hot[Part.PLATE], plate)


def add_lettering(canvas: Canvas) -> None:
    """Write on one side. The writing is expected where it was seen, and never on the other side."""
    width = random.randint(30, 110)
    height = round(width * random.uniform(0.15, 0.3))
    row, column = random.randint(55, 115 - height), random.randint(130, 400 - width)
    side = int(canvas.quality[..., row, column].argmax())
    here = (side, slice(None), slice(row, row + height), slice(column, column + width))
    ink = _random_text(width, height) if side == 0 else _random_text(width, height).flip(-1)
    color = torch.rand(3, 1, 1) if random.random() < 0.5 else torch.tensor(random.choice((DARK, LIGHT))).view(3, 1, 1)
    canvas.colors[here].lerp_(color, ink)
    canvas.texture[here].lerp_(color, ink * (canvas.quality[here] > 0.1))
