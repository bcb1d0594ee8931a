"""Niantic's SPZ: one stream of bytes per attribute, under gzip (versions 1 to 3) or zstd (version 4)."""

import gzip
import struct
import zlib
from collections.abc import Sequence
from io import BufferedReader, BytesIO
from typing import Any

import numpy as np
import roma
import torch
import torch.nn.functional as F
import zstandard
from numpy.typing import NDArray
from torch import Tensor

from unposed3d.geometry import Splats
from unposed3d.runtime.files import PathLike, atomic_file
from unposed3d.splatfiles.checks import CUT_OFF, check_count
from unposed3d.splatfiles.packing import OTHERS, OTHERS_LIMIT, bit_fields, with_largest

MAGIC, GZIP_MAGIC = b"NGSP", b"\x1f\x8b"
GZIP_FLAGS, HAS_COMMENT, GZIP_HEADER_SIZE = 3, 0x10, 10  # RFC 1952
HEADER = struct.Struct("<4sIIBBBB")  # magic, version, splats, degree, fractional bits, flags, streams
CONTENTS_OFFSET, CONTENTS_ROW = struct.Struct("<I"), struct.Struct("<QQ")  # version 4: packed and unpacked sizes
NEWEST_VERSION = 4
WRITTEN_VERSION = 3  # many viewers can't read 4 yet
FRACTIONAL_BITS = 12
COLOR_SCALE = 0.15
LOG_SCALE_OFFSET, LOG_SCALE_STEPS = 10, 16
ROTATION_BITS, ROTATION_STEPS = (2, 1, 9, 1, 9, 1, 9), 511  # the largest's place, then three signs and sizes
KEPT_HARMONICS = 16  # the renderer stops at degree 3

Bytes = NDArray[np.uint8]


def write_spz(splats: Splats, path: PathLike, comment: str = "") -> None:
    """Write one unbatched cloud, with its axes as they are. SPZ holds no text, so `comment` is its gzip wrapper's."""
    fixed_point = (splats.means * 2**FRACTIONAL_BITS).round()
    if not (fixed_point.abs() < 2**23).all():
        raise ValueError(f"SPZ holds positions up to {2 ** (23 - FRACTIONAL_BITS)} from the origin")
    streams = [
        fixed_point.numpy().astype("<i4", order="C").reshape(-1, 1).view(np.uint8)[:, :3],
        _to_bytes(splats.opacities * 255),
        _to_bytes((splats.sh[:, 0] * COLOR_SCALE + 0.5) * 255),
        _to_bytes((splats.scales.log() + LOG_SCALE_OFFSET) * LOG_SCALE_STEPS),
        _pack_rotations(roma.quat_wxyz_to_xyzw(F.normalize(splats.wxyz))),
        _to_bytes(splats.sh[:, 1:] * 128 + 128),
    ]
    header = HEADER.pack(MAGIC, WRITTEN_VERSION, len(splats), splats.sh_degree, FRACTIONAL_BITS, 0, 0)
    packed = bytearray(gzip.compress(b"".join([header, *(stream.tobytes() for stream in streams)]), 4, mtime=0))
    if comment:
        packed[GZIP_FLAGS] |= HAS_COMMENT
        packed[GZIP_HEADER_SIZE:GZIP_HEADER_SIZE] = comment.encode("latin-1") + b"\0"
    with atomic_file(path) as draft:
        draft.write_bytes(packed)


def _to_bytes(values: Tensor) -> Bytes:
    return values.round().clamp(0, 255).byte().numpy()


def _pack_rotations(xyzw: Tensor) -> NDArray[np.uint32]:
    place = xyzw.abs().argmax(1, keepdim=True)
    others = xyzw.gather(1, OTHERS[place[:, 0]]) * xyzw.gather(1, place).sign()
    fields = (others.abs() * ROTATION_STEPS / OTHERS_LIMIT).round().long() + (others < 0) * (ROTATION_STEPS + 1)
    return (torch.cat([place, fields], 1) << torch.tensor([30, 20, 10, 0])).sum(1).numpy().astype("<u4")


def decode_spz(file: BufferedReader) -> Splats:
    try:
        return _decode(gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file)
    except EOFError as error:
        raise ValueError(CUT_OFF) from error
    except (zlib.error, zstandard.ZstdError) as error:
        raise ValueError("the file is damaged") from error


def _decode(file: BufferedReader | gzip.GzipFile) -> Splats:
    magic, version, count, degree, fractional_bits, _, stream_count = HEADER.unpack(_take(file, HEADER.size))
    if magic != MAGIC:
        raise ValueError("it is not an SPZ file")
    if not 1 <= version <= NEWEST_VERSION or degree > 4:
        raise ValueError(f"it is SPZ version {version} with harmonics of degree {degree}, which is not supported")
    check_count(count)
    widths = [6 if version == 1 else 9, 1, 3, 3, 3 if version < 3 else 4, 3 * ((degree + 1) ** 2 - 1)]
    sources: Sequence[Any] = _zstd_streams(file, stream_count) if version == 4 else [file] * len(widths)
    positions, alphas, colors, scales, rotations, rest = (
        np.frombuffer(_take(sources[number], count * width) if width else b"", np.uint8).reshape(count, width)
        for number, width in enumerate(widths)
    )
    file.read(1)  # at the end of a gzip stream, this verifies its checksum

    diffuse = (_floats(colors) / 255 - 0.5) / COLOR_SCALE
    directional = _floats(rest[:, : 3 * (KEPT_HARMONICS - 1)]) / 128 - 1
    return Splats(
        means=_floats(positions.view("<f2")) if version == 1 else _unpack_positions(positions) * 0.5**fractional_bits,
        wxyz=F.normalize(roma.quat_xyzw_to_wxyz(_unpack_rotations(rotations))),
        scales=(_floats(scales) / LOG_SCALE_STEPS - LOG_SCALE_OFFSET).exp(),
        opacities=_floats(alphas)[:, 0] / 255,
        sh=torch.cat([diffuse, directional], 1).unflatten(1, (-1, 3)),
    )


def _take(file: Any, size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _zstd_streams(file: BufferedReader | gzip.GzipFile, count: int) -> list[Any]:
    """A reader for each of the six attributes. Those that the file leaves out are empty."""
    file.seek(*CONTENTS_OFFSET.unpack(_take(file, CONTENTS_OFFSET.size)))
    sizes = [size for size, _ in CONTENTS_ROW.iter_unpack(_take(file, count * CONTENTS_ROW.size))]
    packed = BytesIO(file.read())
    if sum(sizes) > len(packed.getvalue()):
        raise EOFError
    return [zstandard.ZstdDecompressor().stream_reader(packed.read(size)) for size in sizes + [0] * (6 - count)]


def _floats(values: NDArray[Any]) -> Tensor:
    return torch.from_numpy(values.astype(np.float32))


def _unpack_positions(positions: Bytes) -> Tensor:
    """24-bit signed integers, widened to 32 bits by a zero byte at the low end."""
    widened = np.pad(positions.reshape(-1, 3, 3), ((0, 0), (0, 0), (1, 0)))
    return _floats(widened.view("<i4")[..., 0] >> 8)


def _unpack_rotations(rotations: Bytes) -> Tensor:
    if rotations.shape[1] == 3:
        return with_largest(_floats(rotations) / 127.5 - 1, torch.full((len(rotations),), 3))
    fields = bit_fields(rotations.view("<u4")[:, 0], ROTATION_BITS)
    signs, sizes = 1 - 2 * fields[:, 1::2], fields[:, 2::2]
    return with_largest(signs * sizes * OTHERS_LIMIT / ROTATION_STEPS, fields[:, 0])
