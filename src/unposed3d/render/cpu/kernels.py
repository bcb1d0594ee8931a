"""Numba kernels that bin, sort and blend splats.

An image is cut into bands of rows, the unit of work for a thread, and a band into blocks of 4x4 pixels,
the unit of work for a vector instruction. An *entry* is one splat in one band of one view. Bands don't
depend on the number of threads, so neither does any result.

Numba renews its cache only when this file changes: touch it after editing `lanes` or `conventions`.
"""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from unposed3d.render.conventions import (
    CONIC_XX,
    CONIC_XY,
    CONIC_YY,
    DEPTH,
    FOOTPRINT_SIZE,
    MAX_ALPHA,
    MIN_ALPHA,
    MIN_TRANSMITTANCE,
    NEAR_PLANE,
    OPACITY,
    X,
    Y,
)
from unposed3d.render.cpu.lanes import (
    LANES,
    all_less,
    load,
    nearest_whole,
    spread,
    store,
    times_power_of_two,
    total,
    where_less,
)

Array = NDArray[Any]
Lanes = Any
f32 = np.float32

BLOCK = 4  # pixels on a side
BAND_BLOCKS = 8
BAND = BAND_BLOCKS * BLOCK  # rows of pixels
PIXEL_CENTRES = (np.indices((BLOCK, BLOCK))[::-1].reshape(2, LANES) + 0.5).astype(f32)  # x and y in a block

LEFT, RIGHT, TOP, BOTTOM = range(4)  # a box of blocks, without its right column and bottom row
RED, GREEN, BLUE, WEIGHTED_DEPTH, TRANSMITTANCE = range(5)  # the layers of an image
LAYERS = 5
REMAINDER = LAYERS - 1  # see `blend_backward`
ENTRY_GRADIENTS = FOOTPRINT_SIZE + 3  # a footprint's, then a colour's

LOG2_E = math.log2(math.e)
LOWEST_EXPONENT = -16.0  # 2 to this power is far below MIN_ALPHA
EXP2_SERIES = (1.0, 0.693147188, 0.240221075, 0.0555035711, 0.00967603192, 0.00133908634)  # on ±0.5
RADIX_BITS = 11
RADIX = 1 << RADIX_BITS

kernel = njit(nogil=True, cache=True, error_model="numpy")
inlined = njit(inline="always", error_model="numpy")


@inlined
def _block_range(centre: Any, reach: Any, pixels: int) -> tuple[Any, Any]:
    """The blocks along one axis that hold a pixel centre within `reach` of `centre`."""
    first = max(np.ceil(centre - reach - f32(0.5)), f32(0))
    last = min(np.floor(centre + reach - f32(0.5)), f32(pixels - 1))
    if not first <= last:
        return np.int32(0), np.int32(0)
    return np.int32(first) // BLOCK, np.int32(last) // BLOCK + 1


@kernel
def find_boxes(first: int, step: int, footprints: Array, width: int, height: int, boxes: Array) -> None:
    """Fill `boxes` [V, N, 4] with the blocks where each splat's alpha can reach MIN_ALPHA."""
    views, _, count = footprints.shape
    for view in range(views):
        planes = footprints[view]
        for splat in range(count * first // step, count * (first + 1) // step):
            xx, xy, yy = planes[CONIC_XX, splat], planes[CONIC_XY, splat], planes[CONIC_YY, splat]
            level = f32(2) * np.log(planes[OPACITY, splat] * f32(1 / MIN_ALPHA))
            determinant = xx * yy - xy * xy
            x, y = planes[X, splat], planes[Y, splat]
            left, right = _block_range(x, np.sqrt(level * yy / determinant), width)
            top, bottom = _block_range(y, np.sqrt(level * xx / determinant), height)
            drawn = planes[DEPTH, splat] > NEAR_PLANE and level > 0 and determinant > 0 and left < right
            boxes[view, splat, LEFT], boxes[view, splat, RIGHT] = left, right
            boxes[view, splat, TOP], boxes[view, splat, BOTTOM] = (top, bottom) if drawn else (0, 0)


@inlined
def _bands_of(boxes: Array, view: int, splat: int, bands: int) -> tuple[int, int]:
    top, bottom = boxes[view, splat, TOP], boxes[view, splat, BOTTOM]
    return view * bands + top // BAND_BLOCKS, view * bands + (bottom + BAND_BLOCKS - 1) // BAND_BLOCKS


@kernel
def bin_splats(boxes: Array, bands: int) -> tuple[Array, Array]:
    """Where each band's entries start [V * bands + 1], and each entry's splat [E]."""
    views, count, _ = boxes.shape
    starts = np.zeros(views * bands + 1, np.int64)
    for view in range(views):
        for splat in range(count):
            low, high = _bands_of(boxes, view, splat, bands)
            for band in range(low, high):
                starts[band + 1] += 1
    starts = np.cumsum(starts)
    entries, ends = np.empty(starts[-1], np.uint32), starts.copy()
    for view in range(views):
        for splat in range(count):
            low, high = _bands_of(boxes, view, splat, bands)
            for band in range(low, high):
                entries[ends[band]] = splat
                ends[band] += 1
    return starts, entries


@kernel
def sort_bands(first: int, step: int, footprints: Array, starts: Array, entries: Array) -> None:
    """Order each band's entries front to back, with a stable radix sort: positive floats sort as integers."""
    depth_bits = footprints.view(np.uint32)
    for job in range(first, len(starts) - 1, step):
        view = job // ((len(starts) - 1) // len(footprints))
        splats = entries[starts[job] : starts[job + 1]]
        if len(splats) < 2:
            continue
        keys, spare = np.empty(len(splats), np.int64), np.empty(len(splats), np.int64)
        for index, splat in enumerate(splats):
            keys[index] = np.int64(depth_bits[view, DEPTH, splat]) << 32 | np.int64(splat)
        for shift in range(32, 64, RADIX_BITS):
            slots = np.zeros(RADIX + 1, np.uint32)
            for key in keys:
                slots[(key >> shift & RADIX - 1) + 1] += 1
            for digit in range(RADIX):
                slots[digit + 1] += slots[digit]
            for key in keys:
                digit = key >> shift & RADIX - 1
                spare[slots[digit]] = key
                slots[digit] += 1
            keys, spare = spare, keys
        for index, key in enumerate(keys):
            splats[index] = np.uint32(key)


@inlined
def _alpha(dx: Lanes, dy: Lanes, xx: Any, xy: Any, yy: Any, opacity: Any, transmittance: Lanes) -> Lanes:
    """A splat's alpha at offsets (dx, dy) from its centre; 0 where it is too faint or the pixel is opaque."""
    half = f32(-0.5 * LOG2_E)
    exponent = dx * (dx * (half * xx) + dy * (f32(2) * half * xy)) + dy * dy * (half * yy)
    exponent = where_less(LOWEST_EXPONENT, exponent, exponent, LOWEST_EXPONENT)
    whole = nearest_whole(exponent)
    t, c = exponent - whole, EXP2_SERIES
    series = c[0] + t * (c[1] + t * (c[2] + t * (c[3] + t * (c[4] + t * c[5]))))
    alpha = times_power_of_two(series, whole) * opacity
    alpha = where_less(alpha, MIN_ALPHA, 0, where_less(alpha, MAX_ALPHA, alpha, MAX_ALPHA))
    return where_less(transmittance, MIN_TRANSMITTANCE, 0, alpha)


@inlined
def _new_rows(count: int) -> Array:
    """Zeros [count, 16], with each row on one cache line."""
    memory = np.zeros((count + 1) * LANES, f32)
    skip = -np.int64(memory.ctypes.data // memory.itemsize) % LANES
    return memory[skip : skip + count * LANES].reshape(count, LANES)


@inlined
def _locate(job: int, layers: Array) -> tuple[int, int, int]:
    """A job's view, its first row of blocks, and the number of blocks in a row."""
    height, width = layers.shape[-2:]
    view, band = divmod(job, (height + BAND - 1) // BAND)
    return view, band * BAND_BLOCKS, (width + BLOCK - 1) // BLOCK


@kernel
def _copy_band(image: Array, top: int, blocks: Array, to_image: bool) -> None:
    """Copy one band between an image [5, H, W] and its blocks [blocks * 5, 16]."""
    _, height, width = image.shape
    columns = (width + BLOCK - 1) // BLOCK
    for layer in range(LAYERS):
        for y in range(min(BAND, height - top * BLOCK)):
            pixels = image[layer, top * BLOCK + y]
            for x in range(width):
                row, lane = (
                    (y // BLOCK * columns + x // BLOCK) * LAYERS + layer,
                    y % BLOCK * BLOCK + x % BLOCK,
                )
                if to_image:
                    pixels[x] = blocks[np.uint64(row), np.uint64(lane)]
                else:
                    blocks[np.uint64(row), np.uint64(lane)] = pixels[x]


@kernel
def blend_forward(
    first: int,
    step: int,
    footprints: Array,
    colors: Array,
    boxes: Array,
    starts: Array,
    entries: Array,
    layers: Array,
) -> None:
    """Fill `layers` [V, 5, H, W] from footprints [V, 7, N] and colours [V, N, 3]."""
    pixel_x, pixel_y = load(PIXEL_CENTRES, 0), load(PIXEL_CENTRES, 1)
    for job in range(first, len(starts) - 1, step):
        view, top, columns = _locate(job, layers)
        blocks = _new_rows(BAND_BLOCKS * columns * LAYERS)
        blocks[TRANSMITTANCE::LAYERS] = 1
        planes, rgb, box = footprints[view], colors[view], boxes[view]
        for splat in entries[starts[job] : starts[job + 1]]:
            x, y, opacity, depth = (
                planes[X, splat],
                planes[Y, splat],
                planes[OPACITY, splat],
                planes[DEPTH, splat],
            )
            xx, xy, yy = planes[CONIC_XX, splat], planes[CONIC_XY, splat], planes[CONIC_YY, splat]
            red, green, blue = rgb[splat, 0], rgb[splat, 1], rgb[splat, 2]
            for row in range(max(box[splat, TOP], top), min(box[splat, BOTTOM], top + BAND_BLOCKS)):
                dy = pixel_y + (f32(row * BLOCK) - y)
                for column in range(box[splat, LEFT], box[splat, RIGHT]):
                    at = ((row - top) * columns + column) * LAYERS
                    transmittance = load(blocks, at + TRANSMITTANCE)
                    if all_less(transmittance, MIN_TRANSMITTANCE):
                        continue
                    dx = pixel_x + (f32(column * BLOCK) - x)
                    weight = _alpha(dx, dy, xx, xy, yy, opacity, transmittance) * transmittance
                    store(blocks, at + RED, load(blocks, at + RED) + weight * red)
                    store(blocks, at + GREEN, load(blocks, at + GREEN) + weight * green)
                    store(blocks, at + BLUE, load(blocks, at + BLUE) + weight * blue)
                    store(blocks, at + WEIGHTED_DEPTH, load(blocks, at + WEIGHTED_DEPTH) + weight * depth)
                    store(blocks, at + TRANSMITTANCE, transmittance - weight)
        _copy_band(layers[view], top, blocks, True)


@kernel
def blend_backward(
    first: int,
    step: int,
    footprints: Array,
    colors: Array,
    boxes: Array,
    starts: Array,
    entries: Array,
    upstream: Array,
    colors_only: bool,
    gradients: Array,
) -> None:
    """Fill `gradients` [E, 10], walking front to back as the forward pass did.

    `upstream` [V, 5, H, W] holds the gradients of colour and weighted depth, then the *remainder*: the sum
    over layers of value times gradient. Taking each splat's share out of it leaves the share of all that
    lies behind, which is what raising that splat's alpha would dim.
    """
    pixel_x, pixel_y = load(PIXEL_CENTRES, 0), load(PIXEL_CENTRES, 1)
    for job in range(first, len(starts) - 1, step):
        view, top, columns = _locate(job, upstream)
        blocks, light = _new_rows(BAND_BLOCKS * columns * LAYERS), _new_rows(BAND_BLOCKS * columns)
        _copy_band(upstream[view], top, blocks, False)
        light[:] = 1
        planes, rgb, box = footprints[view], colors[view], boxes[view]
        for entry in range(starts[job], starts[job + 1]):
            splat = entries[entry]
            x, y, opacity, depth = (
                planes[X, splat],
                planes[Y, splat],
                planes[OPACITY, splat],
                planes[DEPTH, splat],
            )
            xx, xy, yy = planes[CONIC_XX, splat], planes[CONIC_XY, splat], planes[CONIC_YY, splat]
            red, green, blue = rgb[splat, 0], rgb[splat, 1], rgb[splat, 2]
            d_red = d_green = d_blue = d_depth = spread(0)
            m = m_x = m_y = m_xx = m_xy = m_yy = spread(0)  # moments of the gradient of log(alpha)
            for row in range(max(box[splat, TOP], top), min(box[splat, BOTTOM], top + BAND_BLOCKS)):
                dy = pixel_y + (f32(row * BLOCK) - y)
                for column in range(box[splat, LEFT], box[splat, RIGHT]):
                    block = (row - top) * columns + column
                    transmittance = load(light, block)
                    if all_less(transmittance, MIN_TRANSMITTANCE):
                        continue
                    dx = pixel_x + (f32(column * BLOCK) - x)
                    alpha = _alpha(dx, dy, xx, xy, yy, opacity, transmittance)
                    weight = alpha * transmittance
                    store(light, block, transmittance - weight)
                    at = block * LAYERS
                    g_red, g_green, g_blue = (
                        load(blocks, at + RED),
                        load(blocks, at + GREEN),
                        load(blocks, at + BLUE),
                    )
                    d_red += weight * g_red
                    d_green += weight * g_green
                    d_blue += weight * g_blue
                    if colors_only:
                        continue
                    g_depth = load(blocks, at + WEIGHTED_DEPTH)
                    d_depth += weight * g_depth
                    share = weight * (g_red * red + g_green * green + g_blue * blue + g_depth * depth)
                    behind = load(blocks, at + REMAINDER) - share
                    store(blocks, at + REMAINDER, behind)
                    d_log = where_less(alpha, MAX_ALPHA, share - behind * (alpha / (1 - alpha)), 0)
                    d_log_x, d_log_y = d_log * dx, d_log * dy
                    m += d_log
                    m_x += d_log_x
                    m_y += d_log_y
                    m_xx += d_log_x * dx
                    m_xy += d_log_x * dy
                    m_yy += d_log_y * dy
            gradients[entry, FOOTPRINT_SIZE + RED] = total(d_red)
            gradients[entry, FOOTPRINT_SIZE + GREEN] = total(d_green)
            gradients[entry, FOOTPRINT_SIZE + BLUE] = total(d_blue)
            if not colors_only:
                gradients[entry, X] = total(m_x * xx + m_y * xy)
                gradients[entry, Y] = total(m_x * xy + m_y * yy)
                gradients[entry, CONIC_XX] = f32(-0.5) * total(m_xx)
                gradients[entry, CONIC_XY] = -total(m_xy)
                gradients[entry, CONIC_YY] = f32(-0.5) * total(m_yy)
                gradients[entry, OPACITY] = total(m) / opacity
                gradients[entry, DEPTH] = total(d_depth)


@kernel
def sum_entries(first: int, step: int, starts: Array, entries: Array, gradients: Array, sums: Array) -> None:
    """Add each entry's gradients [E, 10] to its splat's [V, 10, N], in a fixed order."""
    for view in range(first, len(sums), step):
        bands = (len(starts) - 1) // len(sums)
        for entry in range(starts[view * bands], starts[(view + 1) * bands]):
            for field in range(ENTRY_GRADIENTS):
                sums[view, field, entries[entry]] += gradients[entry, field]
