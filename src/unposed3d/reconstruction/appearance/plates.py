"""Wipes whatever may be a number plate, and draws a plain one of a real size in its place."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from unposed3d.body import Surface
from unposed3d.body.parts import Part
from unposed3d.body.plates import plate_area
from unposed3d.geometry.images import ramp
from unposed3d.reconstruction.appearance.evidence import Evidence

SUSPECT = (0.1, 0.3)  # probabilities at which wiping starts and is complete
LIKELY = 0.4  # the mean probability over a plate that is drawn
LEAST_FACING, MOST_RISE = 0.2, 0.85  # of a plate's normal: forwards or backwards, and upwards
SHOWN = 0.2  # the quality at which a photo shows a plate
# Metres. A North American plate is narrow and tall, and a European one wide and low.
WIDTHS, HEIGHTS, FRAME = (0.31, 0.52), (0.155, 0.115), 0.012
LEVELS = torch.arange(0.25, 1.4, 0.01)  # above the ground
UNSEEN_TONE, TONES, FRAME_TONE = 0.75, (0.3, 0.85), 0.3
LARGEST = (0.56, 0.19)  # metres around a photographed plate, within which a faint suspicion is enough
MARGIN = 4  # texels around a wiped region, which must not be fitted to the photo either
FILL_SOURCES, FILL_METRIC = 16, torch.tensor([0.2, 0.12, 1])  # how many texels each is filled from, and which are near


@dataclass(frozen=True)
class Plate:
    end: int  # 1 for the front, -1 for the rear
    level: float
    size: tuple[float, float]

    def cover(self, surface: Surface, rim: float = 0.0) -> Tensor:
        """Soft cover [H, W] of the plate and `rim` metres around it."""
        size = (self.size[0] + 2 * rim, self.size[1] + 2 * rim)
        facing = self.end * surface.normals[..., 0] > 0
        return plate_area(surface.points.movedim(-1, 0), self.end, self.level, size) * facing


def _filled_in(surface: Surface, texture: Tensor, hole: Tensor) -> Tensor:
    """The texture [2, 3, H, W] with `hole` [H, W] filled from beside it, as a car's lines run level."""
    inside = hole > 0
    around = _grown(hole, 3 * MARGIN) & ~_grown(hole, MARGIN // 2)
    if around.sum() < FILL_SOURCES:
        return texture
    places = surface.points * FILL_METRIC
    nearest = KDTree(places[around]).query(places[inside], FILL_SOURCES)[1]
    filled = texture.clone()
    filled[..., inside] = texture[..., around][..., nearest].mean(-1)
    return texture.lerp(filled, hole)


def _grown(region: Tensor, texels: int) -> Tensor:
    return torch.from_numpy(ndimage.maximum_filter((region > 0).numpy(), 2 * texels + 1))


def _locate(surface: Surface, likelihood: Tensor, end: int) -> Plate | None:
    """The plate in the middle of one end, if there is one."""
    x, y, z = surface.points.unbind(-1)
    area = torch.linalg.cross(surface.across, surface.down)[..., 0].abs() * (end * x > 1)
    middle = (area > 0) & (y < WIDTHS[0] / 2)
    windows = ((z[middle] - LEVELS[:, None]).abs() < HEIGHTS[1] / 2) * area[middle]
    odds = windows @ likelihood[middle] / (WIDTHS[0] / 2 * HEIGHTS[1])
    if odds.max() < LIKELY:
        return None
    level = float(LEVELS[odds > 0.9 * odds.max()].median())
    band = ((z - level).abs() < HEIGHTS[1] / 2) * area
    wideness = float(ramp(2 * (band * likelihood).sum() / odds.max() / HEIGHTS[1], *WIDTHS))
    width, height = (narrow + wideness * (wide - narrow) for narrow, wide in (WIDTHS, HEIGHTS))
    return Plate(end, level, (width, height))


def _tone(face: Tensor, seen: Evidence, light: float) -> float:
    """As bright as the real plate, so that a blank one doesn't glare in shade."""
    shown = seen.colors.amax(1, keepdim=True)[(face > 0.5) & (seen.quality > SHOWN)]
    return float(shown.quantile(0.75).clamp(*TONES)) if len(shown) > 20 else UNSEEN_TONE * light


def redraw_plates(
    surface: Surface, texture: Tensor, parts: Tensor, photographed: Tensor, seen: Evidence, light: float, keep: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The texture [2, 3, H, W] and the odds of its `parts` with plain plates, and where that hides the photos.

    `photographed` [H, W] are the odds of a plate in the photos alone. With `keep`, plates that they show are restored.
    """
    possible = (surface.normals[..., 0].abs() > LEAST_FACING) & (surface.normals[..., 2] < MOST_RISE)
    likelihood = parts[Part.PLATE] * possible
    photographed = photographed * possible * ramp(seen.quality.amax((0, 1)), 0, 0.05)
    wiped = ramp(torch.maximum(photographed, likelihood), *SUSPECT)
    plates = [plate for end in (1, -1) if (plate := _locate(surface, likelihood, end))]
    for plate in plates:  # the ends of a wide plate are the least sure
        wiped = torch.maximum(wiped, replace(plate, size=LARGEST).cover(surface) * ramp(10 * photographed, *SUSPECT))

    plain, parts = _filled_in(surface, texture, wiped), parts.clone()
    parts[Part.PLATE] = 0
    for plate in plates:
        face, framed = plate.cover(surface), plate.cover(surface, FRAME)
        tone = _tone(face, seen, light)
        plain = plain.lerp(plain.clamp_max(FRAME_TONE * tone), framed).lerp(torch.tensor(tone), face)
        parts[Part.PLATE] += 2 * (face > 0.5)
        wiped = torch.maximum(wiped, framed)
    if keep:
        restored = (wiped > 0) * ramp(seen.quality, SHOWN / 2, SHOWN)
        return plain.lerp(seen.colors, restored), parts, (wiped > 0) & (restored < 1)
    return plain, parts, _grown(wiped, MARGIN)[None]
