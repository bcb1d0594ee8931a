"""The PLY container: a table of vertices as a structured array. Bad files raise ValueError."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from numpy.typing import NDArray

Table = NDArray[np.void]

BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
TYPES = {
    "char": "i1", "short": "i2", "int": "i4", "uchar": "u1", "ushort": "u2", "uint": "u4",
    "int8": "i1", "int16": "i2", "int32": "i4", "uint8": "u1", "uint16": "u2", "uint32": "u4",
    "float": "f4", "double": "f8", "float32": "f4", "float64": "f8",
}  # fmt: skip
MAX_LINE_BYTES = 1 << 16
CUT_OFF = "the file is cut off"


def write_vertices(file: BinaryIO, names: Sequence[str], values: NDArray[np.float32]) -> None:
    """Write `values` [N, len(names)] as binary floats."""
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(values)}"]
    header += [*(f"property float {name}" for name in names), "end_header", ""]
    file.write("\n".join(header).encode())
    file.write(np.ascontiguousarray(values, "<f4").data)


def read_vertices(file: BinaryIO) -> Table:
    """The file's first element, which must be its vertices."""
    encoding, count, row = _read_header(file)
    body = file.read()
    if encoding == "ascii":
        width = len(row.names or ())
        words = body.split()[: count * width]
        if len(words) < count * width:
            raise ValueError(CUT_OFF)
        return unstructured_to_structured(np.array(words, float).reshape(count, width), row)
    if len(body) < count * row.itemsize:
        raise ValueError(CUT_OFF)
    return np.frombuffer(body, row, count)


def _read_header(file: BinaryIO) -> tuple[str, int, np.dtype[np.void]]:
    """The encoding, the number of vertices and the type of one."""
    encoding, count, columns, elements = "", 0, [], 0
    for words in _header_lines(file):
        match words:
            case ["format", name, _] if name in BYTE_ORDERS:
                encoding = name
            case ["comment" | "obj_info", *_] | []:
                pass
            case ["element", "vertex", number] if elements == 0 and number.isdecimal():
                count, elements = int(number), 1
            case ["element", "chunk", _] if elements == 0:
                raise ValueError("it is a compressed PLY; export it as a standard one")
            case ["element", *_] if elements > 0:
                elements += 1
            case ["property", kind, name] if elements == 1 and encoding and kind in TYPES:
                columns.append((name, BYTE_ORDERS[encoding] + TYPES[kind]))
            case ["property", *_] if elements > 1:
                pass
            case _:
                raise ValueError(f"its header has an unsupported line, {' '.join(words)[:60]!r}")
    if not columns:
        raise ValueError("it has no vertices")
    return encoding, count, np.dtype(columns)


def _header_lines(file: BinaryIO) -> Iterator[list[str]]:
    if file.readline(MAX_LINE_BYTES).strip() != b"ply":
        raise ValueError("it is not a PLY file")
    while (line := file.readline(MAX_LINE_BYTES)).endswith(b"\n"):
        if line.strip() == b"end_header":
            return
        yield line.decode("latin-1").split()
    raise ValueError(CUT_OFF)
