"""What a format is handed: a vehicle, its name, and the options of the export."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from os.path import abspath
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.asset.collection import asset_folders
from unposed3d.asset.contact import SPLAT_LIFT, GroundMap, shadow_splats
from unposed3d.asset.viewing import to_image
from unposed3d.editing import turn_wheels
from unposed3d.geometry import Splats
from unposed3d.meshing.triangles import Triangles
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike

Source = Vehicle | PathLike
Sources = Source | Iterable[Source] | Mapping[str, Vehicle]
UNNAMED = "vehicle"
LONGEST_STEM = 60  # characters, which fit a file name even at four bytes each


@dataclass(frozen=True)
class Cargo:
    name: str  # for a catalog's entry
    vehicle: Vehicle
    shadow: bool
    spin: float
    steer: float

    @property
    def stem(self) -> str:
        return file_stem(self.name)

    @property
    def splats(self) -> Splats:
        """The car's splats, then any of its shadow."""
        own = turn_wheels(self.vehicle, self.spin, self.steer) if self.spin or self.steer else self.vehicle.splats
        if not self.shadow:
            return own
        shadow = shadow_splats(self.vehicle)
        return Splats.concatenate([own, replace(shadow, sh=F.pad(shadow.sh, (0, 0, 0, own.sh.shape[1] - 1)))])


def file_stem(name: str) -> str:
    """The name in characters that every file system and mesh format accepts."""
    return re.sub(r"[^\w-]+", "_", name)


def name_sources(sources: Sources) -> dict[str, Vehicle | Path]:
    """Each vehicle, or its folder, under a name whose file stem no other shares."""
    named: dict[str, Vehicle | Path] = {}
    taken = set()
    for wanted, source in _listed(sources):
        # OpenSCENARIO reads a leading $ as a parameter.
        plain = "".join(letter if letter.isprintable() else "_" for letter in wanted).lstrip("$")[:LONGEST_STEM]
        names = ((plain or UNNAMED) + (f"-{number}" if number > 1 else "") for number in count(1))
        name = next(name for name in names if file_stem(name).casefold() not in taken)
        taken.add(file_stem(name).casefold())
        named[name] = source
    if not named:
        raise InputError("no vehicles were given to export")
    return named


def _listed(sources: Sources) -> Iterator[tuple[str, Vehicle | Path]]:
    if isinstance(sources, Mapping):
        yield from ((str(name), vehicle) for name, vehicle in sources.items())
        return
    for source in sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]:
        if isinstance(source, Vehicle):
            yield UNNAMED, source
        else:
            yield from ((Path(abspath(folder)).name, folder) for folder in asset_folders(source))


def shadow_decal(shadow: GroundMap, opacity: Tensor) -> tuple[Triangles, Image.Image]:
    """A rectangle just above the ground, and its black texture with `opacity` [rows, columns] as alpha."""
    uv = torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    corners = F.pad(torch.lerp(shadow.corner, shadow.far_corner, uv), (0, 1), value=SPLAT_LIFT)
    rectangle = Triangles.smooth(corners, torch.tensor([[0, 1, 2], [0, 2, 3]]), uv)
    return rectangle, to_image(F.pad(opacity[None], (0, 0, 0, 0, 3, 0)))
