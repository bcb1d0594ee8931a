"""How the CPU kernels cut up their work.

An image is cut into *bands* of rows, the unit of work for a thread, and a band into *blocks* of 4x4 pixels,
the unit of work for a vector instruction. An *entry* is one splat in one band of one view. Bands don't
depend on the number of threads, so neither does any result.

Numba renews a kernel's cache only when the kernel's own file changes. After editing this file, `lanes` or
`conventions`, delete this folder's `__pycache__`.
"""

from typing import Any, NamedTuple

from numba import njit
from numpy.typing import NDArray

from unposed3d.render.cpu.lanes import BLOCK

Array = NDArray[Any]

BAND_BLOCKS = 8
BAND = BAND_BLOCKS * BLOCK  # rows of pixels
RECORD_SIZE = 8  # a footprint, padded so that it never straddles two cache lines
LEFT, RIGHT, TOP, BOTTOM = range(4)  # a box of blocks, without its right column and bottom row

kernel = njit(nogil=True, cache=True, error_model="numpy")
helper = njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")


class DrawOrder(NamedTuple):
    """Which splats each band of each view draws, front to back."""

    width: int
    height: int
    records: Array  # [V, N, 8], footprints with each splat's numbers side by side
    boxes: Array  # [V, N, 4], the blocks that each splat covers
    starts: Array  # [V * bands + 1], each band's place in `entries`
    entries: Array  # [E], indices of splats
