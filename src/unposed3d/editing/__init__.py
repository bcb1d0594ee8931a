"""Changing a vehicle: its paint, its size, its light and the pose of its wheels."""

from unposed3d.asset.lighting import relight
from unposed3d.editing.edits import edit
from unposed3d.editing.paint import paint_color, repaint
from unposed3d.editing.size import resize
from unposed3d.editing.wheels import turn_wheels

__all__ = ["edit", "paint_color", "relight", "repaint", "resize", "turn_wheels"]
