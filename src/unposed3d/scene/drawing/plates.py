"""Made-up registrations for blanked number plates, which would give an inserted car away."""

from __future__ import annotations

import random
from dataclasses import dataclass
from functools import lru_cache

import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torchvision.transforms.functional import to_tensor

from unposed3d.asset import Vehicle
from unposed3d.body.parts import Part
from unposed3d.body.splatting import normals_of
from unposed3d.geometry.images import LUMA, resize, sample
from unposed3d.scene.cars.caching import per_vehicle

LETTERS, DIGITS = "ABCDEFGHJKLMNPRSTUVXYZ", "0123456789"
FEWEST_SPLATS = 100
STRAY = 0.14  # metres above or below a plate's middle, past which a splat is no part of it
WIDTHS, HEIGHTS = (0.3, 0.52), (0.11, 0.16)  # metres
BLANK = 0.12  # the spread of brightness, as a share of it, under which a plate has no writing
FRAME, MARGIN, LETTER_HEIGHT = 0.012, 0.022, 0.078  # metres
PIXEL = 0.007  # metres, about as fine as the splats
INK = 0.12  # of the plate's own brightness
SURROUND = (0.12, 0.08, 0.12)  # metres along x, y and z beyond a plate, within which splats are looked at


@dataclass(frozen=True, eq=False)
class _Plate:
    splats: Tensor  # indices
    pixels: Tensor  # [n, 2], of each in a picture of the plate and its frame
    size: tuple[int, int]  # of that picture
    spill: Tensor  # indices of the blank's splats outside the frame
    beside: Tensor  # for each of those, the nearest splat that is no plate


def registration(seed: str) -> str:
    chance = random.Random(seed)
    return "".join([*chance.choices(LETTERS, k=3), " ", *chance.choices(DIGITS, k=3)])


def with_registration(vehicle: Vehicle, colors: Tensor, text: str) -> Tensor:
    """`colors` [N, 3] of the vehicle's splats, with the text on each plate that is blank."""
    colors = colors.clone()
    for plate in _blank_plates(vehicle):
        ground = colors[plate.splats].median(0).values
        colors[plate.spill] = colors[plate.beside]
        colors[plate.splats] = ground * sample(_picture(text, plate.size), plate.pixels).T
    return colors


@per_vehicle
def _blank_plates(vehicle: Vehicle) -> list[_Plate]:
    is_plate, ahead = vehicle.body_for("a plate").parts == Part.PLATE, vehicle.splats.means[:, 0] > 0
    found = (_blank_plate(vehicle, is_plate & (ahead == (end > 0)), end) for end in (1, -1))
    return [plate for plate in found if plate]


def _blank_plate(vehicle: Vehicle, is_plate: Tensor, end: int) -> _Plate | None:
    """A rectangle on the predicted splats of the front (`end` 1) or rear (-1) plate."""
    splats = vehicle.splats
    _, y, z = splats.means.T
    if is_plate.sum() < FEWEST_SPLATS:
        return None
    own = splats[is_plate & ((z - z[is_plate].median()).abs() < STRAY)]
    low, high = own.means.quantile(torch.tensor([0.05, 0.95]), 0)
    middle, extent = (low + high) / 2, (high - low) / 0.9
    core = own.colors[((own.means - middle).abs() < extent / 3)[:, 1:].all(1)] @ torch.tensor(LUMA)
    if len(core) < 2 or core.std() > BLANK * core.mean():
        return None
    half = torch.stack([extent[1].clamp(*WIDTHS), extent[2].clamp(*HEIGHTS)]) / 2 + FRAME / 2
    places = torch.stack([end * y, middle[2] - z], 1)  # as it is read, from outside
    near = ((splats.means - middle).abs() < F.pad(half, (1, 0)) + torch.tensor(SURROUND)).all(1).nonzero()[:, 0]
    near = near[end * normals_of(splats[near])[:, 0] > 0]
    inside, is_blank = (places[near].abs() < half).all(1), is_plate[near]
    covered, spill, others = near[inside], near[~inside & is_blank], near[~inside & ~is_blank]
    if not (len(covered) and len(others)):
        return None
    beside = others[torch.cdist(places[spill], places[others]).argmin(1)]
    width, height = (2 * half / PIXEL).round().int().tolist()
    return _Plate(covered, (places[covered] + half) / PIXEL, (width, height), spill, beside)


@lru_cache(maxsize=64)
def _picture(text: str, size: tuple[int, int]) -> Tensor:
    """The plate's brightness [1, H, W]: 1 but for its frame and its letters."""
    canvas = Image.new("L", (48 * len(text), 64))
    ImageDraw.Draw(canvas).text((4, 0), text, 255, ImageFont.load_default(48), stroke_width=1)
    (width, height), frame = size, round(FRAME / PIXEL)
    left, top = round((FRAME + MARGIN) / PIXEL), round((height - LETTER_HEIGHT / PIXEL) / 2)
    ink = torch.ones(1, height, width)
    ink[:, frame:-frame, frame:-frame] = 0
    ink[:, top:-top, left:-left] = resize(to_tensor(canvas.crop(canvas.getbbox())), width - 2 * left, height - 2 * top)
    return 1 - (1 - INK) * ink
