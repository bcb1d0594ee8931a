"""Triton kernels that blend sorted splats into images, and take gradients back to them.

One program draws one tile of one view. It takes the tile's entries a chunk at a time, as a [chunk, pixels] table in
which transmittance is a running product down each column. The sums are those of `cpu/blending.py`.
"""

# mypy: disable-error-code="no-untyped-def"
# Triton gives annotations a meaning of its own.

import triton
import triton.language as tl

from unposed3d.render import conventions
from unposed3d.render.gpu import binning

# Kernels may read only globals of this type.
TILE, CHUNK = tl.constexpr(binning.TILE), tl.constexpr(16)
CHANNELS, LAYERS = tl.constexpr(conventions.CHANNELS), tl.constexpr(conventions.LAYERS)
FOOTPRINT_SIZE = tl.constexpr(conventions.FOOTPRINT_SIZE)
X, Y, CONIC_XX, CONIC_XY, CONIC_YY, OPACITY, DEPTH = map(tl.constexpr, range(conventions.FOOTPRINT_SIZE))
RED, GREEN, BLUE, WEIGHTED_DEPTH, TRANSMITTANCE = map(tl.constexpr, range(conventions.LAYERS))
MIN_ALPHA, MAX_ALPHA = tl.constexpr(conventions.MIN_ALPHA), tl.constexpr(conventions.MAX_ALPHA)
MIN_TRANSMITTANCE = tl.constexpr(conventions.MIN_TRANSMITTANCE)

kernel = triton.jit(do_not_specialize=["width", "height"])  # one compilation serves every size


@triton.jit
def _locate(width, height):
    """This tile's pixel centres, whether each is in the image, its place in the first layer, and a layer's size."""
    columns, rows = (width + TILE - 1) // TILE, (height + TILE - 1) // TILE
    tile, lane = tl.program_id(0), tl.arange(0, TILE * TILE)
    x, y = tile % columns * TILE + lane % TILE, tile // columns % rows * TILE + lane // TILE
    area = width.to(tl.int64) * height
    places = tile // (columns * rows) * area * LAYERS + y.to(tl.int64) * width + x
    return x.to(tl.float32) + 0.5, y.to(tl.float32) + 0.5, (x < width) & (y < height), places, area


@triton.jit
def _column(table, real):
    """One number of each splat in the chunk [chunk, 1]."""
    return tl.load(table, real, 0.0)[:, None]


@triton.jit
def _conic(record, real):
    return _column(record + CONIC_XX, real), _column(record + CONIC_XY, real), _column(record + CONIC_YY, real)


@triton.jit
def _values(record, color, real):
    """What the splats blend into the first four layers."""
    red, green, blue = _column(color + RED, real), _column(color + GREEN, real), _column(color + BLUE, real)
    return red, green, blue, _column(record + DEPTH, real)


@triton.jit
def _cover(record, real, x, y, transmittance):
    """Offsets from the centres, alphas and weights [chunk, pixels], and the transmittance behind the chunk."""
    dx, dy = x[None, :] - _column(record + X, real), y[None, :] - _column(record + Y, real)
    xx, xy, yy = _conic(record, real)
    alpha = _column(record + OPACITY, real) * tl.exp(-0.5 * (xx * dx * dx + yy * dy * dy) - xy * dx * dy)
    alpha = tl.where(alpha >= MIN_ALPHA, tl.minimum(alpha, MAX_ALPHA), 0.0)
    after = transmittance[None, :] * tl.cumprod(1 - alpha, 0)
    before = after / (1 - alpha)
    taken = before >= MIN_TRANSMITTANCE
    alpha = tl.where(taken, alpha, 0.0)
    return dx, dy, alpha, alpha * before, tl.min(tl.where(taken, after, transmittance[None, :]), 0)


@triton.jit
def _add(total, weight, value):
    """Blend a chunk into a layer. A value that isn't finite spoils only the pixels that its splat covers."""
    return total + tl.sum(tl.where(weight > 0, weight * value, 0.0), 0)


@kernel
def blend_forward(starts, entries, records, colors, layers, width, height):
    """Fill `layers` [V, 5, H, W], given colours [V, N, 3]."""
    x, y, inside, places, area = _locate(width, height)
    at, end = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    transmittance = inside.to(tl.float32)
    red, green, blue, depth = 0 * x, 0 * x, 0 * x, 0 * x
    while (at < end) & (tl.max(transmittance, 0) >= MIN_TRANSMITTANCE):
        chunk = at + tl.arange(0, CHUNK)
        real = chunk < end
        splats = tl.load(entries + chunk, real, 0)
        record = records + splats * FOOTPRINT_SIZE
        _dx, _dy, _alpha, weight, transmittance = _cover(record, real, x, y, transmittance)
        r, g, b, z = _values(record, colors + splats * CHANNELS, real)
        red, green, blue = _add(red, weight, r), _add(green, weight, g), _add(blue, weight, b)
        depth = _add(depth, weight, z)
        at += CHUNK
    tl.store(layers + places + RED * area, red, inside)
    tl.store(layers + places + GREEN * area, green, inside)
    tl.store(layers + places + BLUE * area, blue, inside)
    tl.store(layers + places + WEIGHTED_DEPTH * area, depth, inside)
    tl.store(layers + places + TRANSMITTANCE * area, transmittance, inside)


@kernel
def blend_backward(
    starts, entries, slots, records, colors, layers, upstream, gradients, width, height, fields: tl.constexpr
):
    """Write each entry's gradient (colour, then footprint if `fields` has room) at its slot in zeros [E, fields].

    No two programs share a slot, so there are no atomic sums, and results repeat.
    """
    x, y, inside, places, area = _locate(width, height)
    at, end = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    transmittance, remainder = inside.to(tl.float32), 0 * x
    for layer in tl.static_range(LAYERS):
        place = places + layer * area
        remainder += tl.load(upstream + place, inside, 0.0) * tl.load(layers + place, inside, 0.0)
    d_red = tl.load(upstream + places + RED * area, inside, 0.0)[None, :]
    d_green = tl.load(upstream + places + GREEN * area, inside, 0.0)[None, :]
    d_blue = tl.load(upstream + places + BLUE * area, inside, 0.0)[None, :]
    d_depth = tl.load(upstream + places + WEIGHTED_DEPTH * area, inside, 0.0)[None, :]
    while (at < end) & (tl.max(transmittance, 0) >= MIN_TRANSMITTANCE):
        chunk = at + tl.arange(0, CHUNK)
        real = chunk < end
        splats = tl.load(entries + chunk, real, 0)
        record, row = records + splats * FOOTPRINT_SIZE, gradients + tl.load(slots + chunk, real, 0) * fields
        dx, dy, alpha, weight, transmittance = _cover(record, real, x, y, transmittance)
        tl.store(row + RED, tl.sum(weight * d_red, 1), real)
        tl.store(row + GREEN, tl.sum(weight * d_green, 1), real)
        tl.store(row + BLUE, tl.sum(weight * d_blue, 1), real)
        if fields > CHANNELS:
            r, g, b, z = _values(record, colors + splats * CHANNELS, real)
            share = weight * (r * d_red + g * d_green + b * d_blue + z * d_depth)
            behind = remainder[None, :] - tl.cumsum(share, 0)
            remainder -= tl.sum(share, 0)
            d_log = tl.where(alpha < MAX_ALPHA, share - behind * (alpha / (1 - alpha)), 0.0)  # of log(alpha)
            xx, xy, yy = _conic(record, real)
            footprint = row + CHANNELS
            tl.store(footprint + X, tl.sum(d_log * (dx * xx + dy * xy), 1), real)
            tl.store(footprint + Y, tl.sum(d_log * (dx * xy + dy * yy), 1), real)
            tl.store(footprint + CONIC_XX, -0.5 * tl.sum(d_log * dx * dx, 1), real)
            tl.store(footprint + CONIC_XY, -tl.sum(d_log * dx * dy, 1), real)
            tl.store(footprint + CONIC_YY, -0.5 * tl.sum(d_log * dy * dy, 1), real)
            tl.store(footprint + OPACITY, tl.sum(d_log, 1) / tl.load(record + OPACITY, real, 1.0), real)
            tl.store(footprint + DEPTH, tl.sum(weight * d_depth, 1), real)
        at += CHUNK
