"""The CPU compositor: Numba kernels behind a PyTorch function."""

from unposed3d.render.cpu.bridge import blend, sort_splats
from unposed3d.render.cpu.layout import DrawOrder

__all__ = ["DrawOrder", "blend", "sort_splats"]
