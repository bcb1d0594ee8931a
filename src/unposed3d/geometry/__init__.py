"""Splats and cameras: the values every other package passes around."""

from unposed3d.geometry.cameras import Cameras, intrinsic_matrix, look_at, orbit, rigid_matrix
from unposed3d.geometry.splats import Splats, colors_to_sh

__all__ = ["Cameras", "Splats", "colors_to_sh", "intrinsic_matrix", "look_at", "orbit", "rigid_matrix"]
