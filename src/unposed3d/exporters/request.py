"""What a format is handed: a vehicle, its name, and the options of the export."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.asset.contact import SPLAT_LIFT, GroundMap, shadow_splats
from unposed3d.asset.viewing import to_image
from unposed3d.editing import turn_wheels
from unposed3d.exporters.naming import file_stem
from unposed3d.geometry import Splats
from unposed3d.meshing.triangles import Triangles


@dataclass(frozen=True)
class ExportRequest:
    name: str  # for a catalog's entry
    vehicle: Vehicle
    shadow: bool
    spin: float
    steer: float
    lamps: Sequence[str] = ()  # those that are on, for a format with materials

    @property
    def stem(self) -> str:
        return file_stem(self.name)

    @property
    def terms(self) -> str:
        """The weights' terms, as one line of ASCII, which any format can hold."""
        model = self.vehicle.model
        line = " ".join(f"Made by unposed3d with the weights {model.name}. Their terms: {model.terms}".split())
        return "".join(letter for letter in line if letter.isprintable()).encode("ascii", "backslashreplace").decode()

    @property
    def splats(self) -> Splats:
        """The car's splats, then any of its shadow."""
        own = turn_wheels(self.vehicle, self.spin, self.steer) if self.spin or self.steer else self.vehicle.splats
        if not self.shadow:
            return own
        shadow = shadow_splats(self.vehicle)
        return Splats.concatenate([own, replace(shadow, sh=F.pad(shadow.sh, (0, 0, 0, own.sh.shape[1] - 1)))])

    @property
    def splats_within_footprint(self) -> Splats:
        """Without the shadow that lies beside the car, for targets that take its size from all the splats."""
        splats = self.splats
        low, high = splats.means[: len(self.vehicle.splats), :2].aminmax(dim=0)
        return splats[((splats.means[:, :2] >= low) & (splats.means[:, :2] <= high)).all(1)]


def shadow_decal(shadow: GroundMap, opacity: Tensor) -> tuple[Triangles, Image.Image]:
    """A rectangle just above the ground, and a texture for its black material.

    All four channels hold `opacity` [rows, columns], because readers of OBJ differ in which they take.
    """
    uv = torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    corners = F.pad(torch.lerp(shadow.corner, shadow.far_corner, uv), (0, 1), value=SPLAT_LIFT)
    rectangle = Triangles.smooth(corners, torch.tensor([[0, 1, 2], [0, 2, 3]]), uv)
    return rectangle, to_image(opacity.expand(4, -1, -1))
