"""What each splat is made of, whatever the light."""

from __future__ import annotations

from dataclasses import dataclass, fields
from enum import IntEnum

import torch
from torch import Tensor


class Material(IntEnum):
    PAINT = 0
    GLASS = 1
    LENS = 2
    PLATE = 3
    TRIM = 4
    CHROME = 5
    TYRE = 6
    RIM = 7


# Roughness, metal and clear coat. Paint's metal follows its colour.
FINISHES = {
    Material.PAINT: (0.42, 0.0, 1.0),
    Material.GLASS: (0.1, 0.0, 1.0),
    Material.LENS: (0.45, 0.3, 1.0),
    Material.PLATE: (0.6, 0.0, 0.0),
    Material.TRIM: (0.5, 0.0, 0.0),
    Material.CHROME: (0.35, 0.7, 0.0),
    Material.TYRE: (0.7, 0.0, 0.0),
    Material.RIM: (0.4, 0.6, 0.0),
}


@dataclass(frozen=True, eq=False)
class Materials:
    """A row for each splat. Shares are [N], from 0 to 1, and blend where two materials meet."""

    kinds: Tensor  # [N], uint8: the Material that it has most of
    lamps: Tensor  # [N], uint8: its body.lamps.Lamp
    base_color: Tensor  # [N, 3], linear RGB
    normals: Tensor  # [N, 3], for shading: smoother than the splats' own, and with creases
    roughness: Tensor
    metal: Tensor
    coat: Tensor
    occlusion: Tensor  # the share of the light that gets into a gap or a grille
    transmission: Tensor  # the share of the light that passes through
    paint: Tensor  # the share that the main paint covers
    paint_color: Tensor  # [3], that paint's base colour

    def packed(self) -> dict[str, Tensor]:
        """As stored, in half precision."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: (value.half() if value.is_floating_point() else value).contiguous() for name, value in values.items()
        }

    @staticmethod
    def unpacked(tensors: dict[str, Tensor], splats: int) -> Materials:
        shapes = {"base_color": (splats, 3), "normals": (splats, 3), "paint_color": (3,)}
        values = {}
        for name in (field.name for field in fields(Materials)):
            value = tensors[name]
            if value.shape != shapes.get(name, (splats,)) or not value.isfinite().all():
                raise ValueError(f"its materials' {name} don't match its splats, or are not finite")
            values[name] = value.to(torch.uint8 if name in ("kinds", "lamps") else torch.float32, copy=True)
        return Materials(**values)
