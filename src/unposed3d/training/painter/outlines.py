"""Photos whose glass and lamps were outlined.

Each NAME.EXT has a NAME.mask.png and a NAME.parts.png, in which red is glass, green is a lamp, and blue may be glass.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from unposed3d.body import Surface
from unposed3d.body.parts import Part
from unposed3d.datasets.folders import is_footage, visible_entries
from unposed3d.geometry.cameras import guessed_camera
from unposed3d.geometry.images import ramp
from unposed3d.geometry.views import View, close_up
from unposed3d.photos import load_mask, load_photo
from unposed3d.reconstruction.appearance.evidence import unproject
from unposed3d.runtime.errors import InputError

PARTS_ENDING = ".parts.png"
CLEARLY_SEEN = (0.1, 0.3)  # qualities


@dataclass(frozen=True)
class OutlinedPhoto:
    photo: Path
    mask: Path
    parts: Path
    focal_known: bool = False
    posed: bool = False

    def _close_up(self, path: Path) -> View:
        photo = load_photo(path)
        return close_up(photo.pixels, load_mask(self.mask, photo), guessed_camera(photo.width, photo.height))

    def load(self) -> View:
        return self._close_up(self.photo)

    def correct(self, parts: Tensor, surface: Surface, view: View) -> tuple[Tensor, Tensor]:
        """The probabilities of the `parts` [C, H, W] as the outlines have them, and where [H, W] those were seen."""
        seen = unproject(surface, replace(view, image=self._close_up(self.parts).image))
        quality, side = seen.quality.max(0)
        glass, lamp, unsure = seen.colors.gather(0, side.expand(1, 3, -1, -1))[0]
        glass = (glass + unsure * parts[Part.GLASS]).minimum(1 - lamp)
        outlined = parts + 1e-4 * (torch.arange(len(Part)) == Part.PAINT).view(-1, 1, 1)
        outlined[[Part.GLASS, Part.LAMP]] = 0
        outlined *= (1 - glass - lamp) / outlined.sum(0)
        outlined[Part.GLASS], outlined[Part.LAMP] = glass, lamp
        trust = ramp(quality[0], *CLEARLY_SEEN)
        return parts.lerp(outlined, trust), trust * (1 - unsure)


@dataclass(frozen=True)
class OutlinedCar:
    name: str
    frames: tuple[OutlinedPhoto]


class OutlinedSet(list[OutlinedCar]):
    def __init__(self, folder: Path) -> None:
        for path in visible_entries(folder):
            if is_footage(path) and (parts := path.with_name(path.stem + PARTS_ENDING)).exists():
                photo = OutlinedPhoto(path, path.with_suffix(".mask.png"), parts)
                self.append(OutlinedCar(f"outlined-{path.name}", (photo,)))
        if not self:
            raise InputError(f"no photo in {folder} has a NAME{PARTS_ENDING} beside it")
        self.photos = len(self)
