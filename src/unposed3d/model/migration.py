"""Brings the tensors of older weights to today's format. What they lack starts out changing nothing."""

from __future__ import annotations

from collections.abc import Mapping

from torch import Tensor

from unposed3d.model.painter import Painter


def migrated_painter(tensors: Mapping[str, Tensor], fresh: Painter) -> dict[str, Tensor]:
    """From formats 1 and 2, whose painter had plain attention blocks and no blender."""

    def renamed(name: str) -> str:
        if not name.startswith("attend."):
            return name
        _, number, rest = name.split(".", 2)
        return f"texture.blocks.{number}.rest.{rest}" if int(number) < len(fresh.texture.blocks) else f"norm.{rest}"

    added = ("blender.", "texture.modulation.")
    new = {name: value for name, value in fresh.state_dict().items() if name.startswith(added) or ".cross." in name}
    return new | {renamed(name): value for name, value in tensors.items()}
