"""The CPU compositor: Numba kernels behind a PyTorch function."""

from unposed3d.render.cpu.bridge import DrawOrder, blend, sort_splats

__all__ = ["DrawOrder", "blend", "sort_splats"]
