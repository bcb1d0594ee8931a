"""What an asset knows of its car besides the splats, and the file that holds it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor

from unposed3d.body import Shape
from unposed3d.body.materials import Materials

MATERIALS_VERSION = 1
MATERIALS = "materials."  # the start of their tensors' names


@dataclass(frozen=True, eq=False)
class Body:
    """The closed surface under the splats."""

    shape: Shape
    parts: Tensor  # [splats], uint8: a body.parts.Part for each splat
    materials: Materials | None = None  # None if they are still to be derived; see asset.lighting.materials_of

    def scaled(self, factor: float) -> Body:
        return replace(self, shape=Shape(self.shape.vector * factor))

    def save(self, path: Path) -> None:
        shape = self.shape
        pieces = {"shell": shape.shell, "wheels": shape.wheels, "mirror": shape.mirror, "parts": self.parts}
        if self.materials:
            pieces |= {MATERIALS + name: values for name, values in self.materials.packed().items()}
            pieces[MATERIALS + "version"] = torch.tensor(MATERIALS_VERSION)
        path.write_bytes(save({name: piece.clone() for name, piece in pieces.items()}))

    @staticmethod
    def load(path: Path, splats: int) -> Body | None:
        if not path.exists():
            return None
        pieces, materials = load(path.read_bytes()), None  # load_file can't open a path that isn't UTF-8
        if len(pieces["parts"]) != splats:
            raise ValueError(f"its splats were edited and no longer match {path.name}; remove the latter")
        if (version := pieces.get(MATERIALS + "version")) is not None:
            if version > MATERIALS_VERSION:
                raise ValueError("its materials were written by a newer unposed3d; upgrade to open it")
            materials = Materials.unpacked({name.removeprefix(MATERIALS): pieces[name] for name in pieces}, splats)
        shape = Shape.from_pieces(pieces["shell"], pieces["wheels"], pieces["mirror"])
        return Body(shape, pieces["parts"].clone(), materials)
