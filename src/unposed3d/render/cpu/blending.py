"""Kernels that blend sorted splats into images, and take gradients back to them."""

import math
from typing import Any

import numpy as np
from numpy import float32, uint64  # unsigned indices spare Numba's check for negative ones

from unposed3d.render.conventions import (
    BLUE,
    CHANNELS,
    CONIC_XX,
    CONIC_XY,
    CONIC_YY,
    DEPTH,
    FOOTPRINT_SIZE,
    GREEN,
    LAYERS,
    MAX_ALPHA,
    MIN_ALPHA,
    MIN_TRANSMITTANCE,
    OPACITY,
    RED,
    TRANSMITTANCE,
    WEIGHTED_DEPTH,
    X,
    Y,
)
from unposed3d.render.cpu.lanes import (
    BLOCK,
    LANES,
    all_less,
    load,
    load_block,
    nearest_whole,
    prefetch,
    spread,
    store,
    store_block,
    store_totals,
    times_power_of_two,
    where_less,
)
from unposed3d.render.cpu.layout import BAND, BAND_BLOCKS, BOTTOM, LEFT, RIGHT, TOP, Array, DrawOrder, helper, kernel

Lanes = Any

PIXEL_CENTRES = (np.indices((BLOCK, BLOCK))[::-1].reshape(2, LANES) + 0.5).astype(float32)  # x, then y
LOOK_AHEAD = 12  # entries; depth order jumps about in memory, so fetching early makes blending much faster

LOG2_E = math.log2(math.e)
LOWEST_EXPONENT = -16.0  # 2 to this power is far below MIN_ALPHA
EXP2_SERIES = (1.0, 0.693147188, 0.240221075, 0.0555035711, 0.00967603192, 0.00133908634)  # on ±0.5


@helper
def _alpha(dx: Lanes, dy: Lanes, conic: Any, opacity: Any, transmittance: Lanes) -> Lanes:
    """A splat's alpha at offsets (dx, dy) from its centre; 0 where it is too faint or the pixel is opaque."""
    (xx, xy, yy), half = conic, float32(-0.5 * LOG2_E)
    exponent = dx * (dx * (half * xx) + dy * (float32(2) * half * xy)) + dy * dy * (half * yy)
    exponent = where_less(LOWEST_EXPONENT, exponent, exponent, LOWEST_EXPONENT)
    whole = nearest_whole(exponent)
    t, c = exponent - whole, EXP2_SERIES
    series = c[0] + t * (c[1] + t * (c[2] + t * (c[3] + t * (c[4] + t * c[5]))))
    alpha = times_power_of_two(series, whole) * opacity
    alpha = where_less(alpha, MIN_ALPHA, 0, where_less(alpha, MAX_ALPHA, alpha, MAX_ALPHA))
    return where_less(transmittance, MIN_TRANSMITTANCE, 0, alpha)


@helper
def _locate(job: int, height: int, width: int) -> tuple[int, int, int, int]:
    """A band's view, its range of block rows, and the number of blocks in a row."""
    view, band = divmod(job, (height + BAND - 1) // BAND)
    return view, band * BAND_BLOCKS, min((band + 1) * BAND_BLOCKS, height // BLOCK), width // BLOCK


@helper
def _read_entry(entry: int, entries: Array, records: Array, colors: Array, boxes: Array, top: int) -> Any:
    """An entry's centre, conic, opacity, values to blend, and rows and columns of blocks in the band."""
    splat, coming = entries[uint64(entry)], entries[uint64(min(entry + LOOK_AHEAD, len(entries) - 1))]
    prefetch(records, coming)
    prefetch(colors, coming)
    prefetch(boxes, coming)
    return (
        (records[splat, X], records[splat, Y]),
        (records[splat, CONIC_XX], records[splat, CONIC_XY], records[splat, CONIC_YY]),
        records[splat, OPACITY],
        (colors[splat, RED], colors[splat, GREEN], colors[splat, BLUE], records[splat, DEPTH]),
        range(max(boxes[splat, TOP], top), min(boxes[splat, BOTTOM], top + BAND_BLOCKS)),
        range(np.int64(boxes[splat, LEFT]), np.int64(boxes[splat, RIGHT])),
    )


@helper
def _new_rows(rows: int) -> Array:
    """Zeros [rows, 16], with each row on one cache line."""
    memory = np.zeros((rows + 1) * LANES, float32)
    skip = -np.int64(memory.ctypes.data // memory.itemsize) % LANES
    return memory[skip : skip + rows * LANES].reshape((rows, LANES))


@helper
def _empty_blocks(count: int) -> Array:
    """Blocks [count * 5, 16] on which nothing is drawn."""
    blocks = _new_rows(count * LAYERS)
    for block in range(count):
        store(blocks, block * LAYERS + TRANSMITTANCE, spread(1))
    return blocks


@helper
def _write_band(blocks: Array, image: Array, top: int, bottom: int, stride: int) -> None:
    for layer in range(LAYERS):
        plane = image[layer]
        for row in range(top, bottom):
            for column in range(stride):
                at = ((row - top) * stride + column) * LAYERS
                store_block(plane, row, column, load(blocks, at + layer))


@kernel
def blend_forward(first: int, step: int, order: DrawOrder, colors: Array, layers: Array) -> None:
    """Fill `layers` [V, 5, H, W], whose sides are whole blocks, given colours [V, N, 3]."""
    pixel_x, pixel_y = load(PIXEL_CENTRES, 0), load(PIXEL_CENTRES, 1)
    for job in range(first, len(order.starts) - 1, step):
        view, top, bottom, stride = _locate(job, layers.shape[2], layers.shape[3])
        entries, records, rgb, boxes = order.entries, order.records[view], colors[view], order.boxes[view]
        blocks = _empty_blocks((bottom - top) * stride)
        for entry in range(order.starts[job], order.starts[job + 1]):
            (x, y), conic, opacity, values, rows, columns = _read_entry(entry, entries, records, rgb, boxes, top)
            for row in rows:
                dy = pixel_y + (float32(row * BLOCK) - y)
                for column in columns:
                    at = ((row - top) * stride + column) * LAYERS
                    transmittance = load(blocks, at + TRANSMITTANCE)
                    if all_less(transmittance, MIN_TRANSMITTANCE):
                        continue
                    dx = pixel_x + (float32(column * BLOCK) - x)
                    weight = _alpha(dx, dy, conic, opacity, transmittance) * transmittance
                    for layer in range(TRANSMITTANCE):
                        store(blocks, at + layer, load(blocks, at + layer) + weight * values[layer])
                    store(blocks, at + TRANSMITTANCE, transmittance - weight)
        _write_band(blocks, layers[view], top, bottom, stride)


@helper
def _read_band(image: Array, upstream: Array, top: int, bottom: int, stride: int) -> tuple[Array, Array]:
    """A band's blocks, with upstream gradients in every layer but transmittance, and its remainders."""
    blocks, remainders = _empty_blocks((bottom - top) * stride), _new_rows((bottom - top) * stride)
    for layer in range(LAYERS):
        plane, gradients = image[layer], upstream[layer]
        for row in range(top, bottom):
            for column in range(stride):
                block, gradient = (row - top) * stride + column, load_block(gradients, row, column)
                store(remainders, block, load(remainders, block) + gradient * load_block(plane, row, column))
                if layer != TRANSMITTANCE:
                    store(blocks, block * LAYERS + layer, gradient)
    return blocks, remainders


@kernel
def blend_backward(
    first: int, step: int, order: DrawOrder, colors: Array, layers: Array, upstream: Array, gradients: Array
) -> None:
    """Fill `gradients` [E, 10] (colour, then footprint) or [E, 3] from the gradient of `layers`.

    This walks front to back, like the forward pass. A pixel's *remainder* starts as the sum over layers of
    value times gradient. Taking out each splat's share leaves the share of everything behind that splat,
    which is what raising its alpha would dim.
    """
    pixel_x, pixel_y = load(PIXEL_CENTRES, 0), load(PIXEL_CENTRES, 1)
    colors_only = gradients.shape[1] == CHANNELS
    for job in range(first, len(order.starts) - 1, step):
        view, top, bottom, stride = _locate(job, layers.shape[2], layers.shape[3])
        entries, records, rgb, boxes = order.entries, order.records[view], colors[view], order.boxes[view]
        blocks, remainders = _read_band(layers[view], upstream[view], top, bottom, stride)
        for entry in range(order.starts[job], order.starts[job + 1]):
            (x, y), conic, opacity, values, rows, columns = _read_entry(entry, entries, records, rgb, boxes, top)
            d_red = d_green = d_blue = d_depth = spread(0)
            m = m_x = m_y = m_xx = m_xy = m_yy = spread(0)  # moments of the gradient of log(alpha)
            for row in rows:
                dy = pixel_y + (float32(row * BLOCK) - y)
                for column in columns:
                    block = (row - top) * stride + column
                    at = block * LAYERS
                    transmittance = load(blocks, at + TRANSMITTANCE)
                    if all_less(transmittance, MIN_TRANSMITTANCE):
                        continue
                    dx = pixel_x + (float32(column * BLOCK) - x)
                    alpha = _alpha(dx, dy, conic, opacity, transmittance)
                    weight = alpha * transmittance
                    store(blocks, at + TRANSMITTANCE, transmittance - weight)
                    d_red += weight * load(blocks, at + RED)
                    d_green += weight * load(blocks, at + GREEN)
                    d_blue += weight * load(blocks, at + BLUE)
                    if colors_only:
                        continue
                    d_depth += weight * load(blocks, at + WEIGHTED_DEPTH)
                    d_weight = spread(0)
                    for layer in range(TRANSMITTANCE):
                        d_weight += load(blocks, at + layer) * values[layer]
                    share = weight * d_weight
                    behind = load(remainders, block) - share
                    store(remainders, block, behind)
                    d_log = where_less(alpha, MAX_ALPHA, share - behind * (alpha / (1 - alpha)), 0)
                    d_log_x, d_log_y = d_log * dx, d_log * dy
                    m, m_x, m_y = m + d_log, m_x + d_log_x, m_y + d_log_y
                    m_xx, m_xy, m_yy = m_xx + d_log_x * dx, m_xy + d_log_x * dy, m_yy + d_log_y * dy
            d_color = d_red, d_green, d_blue
            if colors_only:
                store_totals(gradients, entry, d_color)
            else:
                xx, xy, yy = conic
                d_centre = m_x * xx + m_y * xy, m_x * xy + m_y * yy
                d_conic = m_xx * -0.5, m_xy * -1, m_yy * -0.5
                store_totals(gradients, entry, d_color + d_centre + d_conic + (m / opacity, d_depth))


@kernel
def sum_entries(first: int, step: int, order: DrawOrder, gradients: Array, colors: Array, footprints: Array) -> None:
    """Fill `colors` [V, N, 3] and `footprints` [V, 7 or 0, N] with each splat's `gradients`, added in a fixed order."""
    for view in range(first, len(colors), step):
        bands, entries = (len(order.starts) - 1) // len(colors), order.entries
        rgb, planes = colors[view], footprints[view]
        rgb[:], planes[:] = 0, 0
        for entry in range(order.starts[view * bands], order.starts[(view + 1) * bands]):
            splat = entries[uint64(entry)]
            for channel in range(CHANNELS):
                rgb[splat, channel] += gradients[uint64(entry), channel]
            if len(planes):
                for field in range(FOOTPRINT_SIZE):
                    planes[field, splat] += gradients[uint64(entry), CHANNELS + field]
