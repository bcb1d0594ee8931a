"""Changing a vehicle: its paint, its size and the pose of its wheels."""

from unposed3d.editing.wheels import turn_wheels

__all__ = ["turn_wheels"]
