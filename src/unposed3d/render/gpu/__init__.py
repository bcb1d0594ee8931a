"""The GPU compositor: Triton kernels behind a PyTorch function. Triton is imported only when they first run."""

from unposed3d.render.gpu.binning import TileOrder, sort_splats
from unposed3d.render.gpu.bridge import blend

__all__ = ["TileOrder", "blend", "sort_splats"]
