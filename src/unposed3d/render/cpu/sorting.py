"""Kernels that cull splats, bin them into bands and sort each band by depth."""

from typing import Any

import numpy as np
from numpy import float32, uint64  # unsigned indices spare Numba's check for negative ones

from unposed3d.render.conventions import CONIC_XX, CONIC_XY, CONIC_YY, DEPTH, FOOTPRINT_SIZE, NEAR_PLANE, X, Y
from unposed3d.render.cpu.lanes import BLOCK
from unposed3d.render.cpu.layout import BAND_BLOCKS, BOTTOM, LEFT, RIGHT, TOP, Array, helper, kernel

CHUNK = 256  # splats whose boxes are found together
RADIX_BITS = 11
RADIX = 1 << RADIX_BITS


@helper
def _block_range(centre: Any, reach: Any, pixels: int) -> tuple[Any, Any]:
    """The blocks along one axis with a pixel centre within `reach` of `centre`. (0, 0) for none, or NaN."""
    first, last = np.ceil(centre - reach - float32(0.5)), np.floor(centre + reach - float32(0.5))
    inside = (first <= last) & (first < float32(pixels)) & (last >= float32(0))
    first = max(first, float32(0)) if inside else float32(0)
    end = min(last, float32(pixels - 1)) + float32(BLOCK) if inside else float32(0)
    return np.int32(first / float32(BLOCK)), np.int32(end / float32(BLOCK))


@kernel
def find_boxes(
    first: int, step: int, footprints: Array, levels: Array, width: int, height: int, records: Array, boxes: Array
) -> None:
    """Fill `records` and `boxes` from footprints [V, 7, N] that end at squared distances `levels` [V, N]."""
    views, _, count = footprints.shape
    sides = np.empty((4, CHUNK), np.int32)
    for view in range(views):
        planes = footprints[view]
        for start in range(first * CHUNK, count, step * CHUNK):
            size = min(CHUNK, count - start)
            for index in range(size):  # no branches and only planes, so that LLVM vectorizes it
                splat = uint64(start + index)
                xx, xy, yy = planes[CONIC_XX, splat], planes[CONIC_XY, splat], planes[CONIC_YY, splat]
                level, determinant = levels[view, splat], xx * yy - xy * xy
                in_front = planes[DEPTH, splat] > float32(NEAR_PLANE)
                drawn = in_front & (level > float32(0)) & (determinant > float32(0))
                scale = level / determinant if drawn else float32(np.nan)
                x, y = planes[X, splat], planes[Y, splat]
                sides[LEFT, index], sides[RIGHT, index] = _block_range(x, np.sqrt(scale * yy), width)
                sides[TOP, index], sides[BOTTOM, index] = _block_range(y, np.sqrt(scale * xx), height)
            for index in range(size):
                splat = uint64(start + index)
                for field in range(FOOTPRINT_SIZE):
                    records[view, splat, field] = planes[field, splat]
                for side in range(4):
                    boxes[view, splat, side] = sides[side, index] if sides[RIGHT, index] else 0


@helper
def _band_range(boxes: Array, view: int, splat: int, bands: int) -> tuple[Any, Any]:
    top, bottom = boxes[view, splat, TOP], boxes[view, splat, BOTTOM] + BAND_BLOCKS - 1
    return uint64(view * bands + top // BAND_BLOCKS), uint64(view * bands + bottom // BAND_BLOCKS)


@kernel
def bin_splats(boxes: Array, bands: int) -> tuple[Array, Array]:
    """Where each band's entries start [V * bands + 1], and each entry's splat [E]."""
    views, count, _ = boxes.shape
    changes = np.zeros(views * bands + 1, np.int64)  # from one band's number of entries to the next's
    for view in range(views):
        for splat in range(count):
            low, high = _band_range(boxes, view, splat, bands)
            changes[low] += 1
            changes[high] -= 1
    sizes = changes.cumsum()
    starts = sizes.cumsum() - sizes
    entries, ends = np.empty(starts[-1], np.uint32), starts.astype(uint64)
    for view in range(views):
        for splat in range(count):
            band, high = _band_range(boxes, view, splat, bands)
            while band < high:
                entries[ends[band]] = splat
                ends[band] += uint64(1)
                band += uint64(1)
    return starts, entries


@kernel
def sort_bands(first: int, step: int, footprints: Array, starts: Array, entries: Array) -> None:
    """Order each band's entries front to back, with a stable radix sort: positive floats sort as integers."""
    depth_bits, jobs = footprints.view(np.uint32), len(starts) - 1
    for job in range(first, jobs, step):
        view, splats = job * len(footprints) // jobs, entries[starts[job] : starts[job + 1]]
        if len(splats) < 2:
            continue
        keys, spare = np.empty(len(splats), np.int64), np.empty(len(splats), np.int64)
        for index, splat in enumerate(splats):
            keys[index] = np.int64(depth_bits[view, DEPTH, splat]) << 32 | np.int64(splat)
        for shift in range(32, 64, RADIX_BITS):
            slots = np.zeros(RADIX + 1, np.uint32)
            for key in keys:
                slots[((key >> shift) & (RADIX - 1)) + 1] += 1
            for digit in range(RADIX):
                slots[digit + 1] += slots[digit]
            for key in keys:
                slot = (key >> shift) & (RADIX - 1)
                spare[slots[slot]] = key
                slots[slot] += 1
            keys, spare = spare, keys
        for index, key in enumerate(keys):
            splats[index] = np.uint32(key)
