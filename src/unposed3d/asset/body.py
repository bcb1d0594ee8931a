"""What an asset knows of its car besides the splats, and the file that holds it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor

from unposed3d.body import Shape


@dataclass(frozen=True, eq=False)
class Body:
    """The closed surface under the splats."""

    shape: Shape
    parts: Tensor  # [splats], uint8: a body.parts.Part for each splat

    def scaled(self, factor: float) -> Body:
        return replace(self, shape=Shape(self.shape.vector * factor))

    def save(self, path: Path) -> None:
        shape = self.shape
        pieces = {"shell": shape.shell, "wheels": shape.wheels, "mirror": shape.mirror, "parts": self.parts}
        path.write_bytes(save({name: piece.clone() for name, piece in pieces.items()}))

    @staticmethod
    def load(path: Path, splats: int) -> Body | None:
        if not path.exists():
            return None
        pieces = load_file(path)
        if len(pieces["parts"]) != splats:
            raise ValueError(f"its splats were edited and no longer match {path.name}; remove the latter")
        return Body(Shape.from_pieces(pieces["shell"], pieces["wheels"], pieces["mirror"]), pieces["parts"].clone())
