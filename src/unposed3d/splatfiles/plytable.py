"""The PLY container: each element as a structured array. Bad files raise ValueError."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import BinaryIO

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured
from numpy.typing import NDArray
from torch import Tensor

from unposed3d.splatfiles.checks import CUT_OFF, check_count

Table = NDArray[np.void]

BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
TYPES = {
    "char": "i1", "short": "i2", "int": "i4", "uchar": "u1", "ushort": "u2", "uint": "u4",
    "int8": "i1", "int16": "i2", "int32": "i4", "uint8": "u1", "uint16": "u2", "uint32": "u4",
    "float": "f4", "double": "f8", "float32": "f4", "float64": "f8",
}  # fmt: skip
MAX_LINE_BYTES = 1 << 16
REST_COUNTS = (0, 9, 24, 45)  # f_rest properties for harmonics of degree 0 to 3


def write_vertices(file: BinaryIO, names: Sequence[str], values: NDArray[np.float32], comment: str = "") -> None:
    """Write `values` [N, len(names)] as binary floats."""
    comments = [f"comment {line}" for line in comment.splitlines()]
    header = ["ply", "format binary_little_endian 1.0", *comments, f"element vertex {len(values)}"]
    header += [*(f"property float {name}" for name in names), "end_header", ""]
    file.write("\n".join(header).encode())
    file.write(np.ascontiguousarray(values, "<f4").data)


def read_tables(file: BinaryIO) -> dict[str, Table]:
    """The file's elements by name, up to the first that holds lists, such as a mesh's faces."""
    encoding, elements = _read_header(file)
    if not elements.get("vertex", (0, []))[1]:
        raise ValueError("it has no vertices")
    read = partial(_read_text, iter(file.read().split())) if encoding == "ascii" else partial(_read_binary, file)
    return {name: read(np.dtype(row), count) for name, (count, row) in elements.items() if row}


def columns(table: Table, names: Sequence[str]) -> Tensor:
    """Those properties as float32 [N, len(names)]."""
    present = table.dtype.names or ()
    if missing := [name for name in names if name not in present]:
        raise ValueError(f"it has no {missing[0]}")
    # Where all properties have one type this is a view, so each row is visited once.
    values = structured_to_unstructured(table).take([present.index(name) for name in names], 1)
    return torch.from_numpy(values.astype(np.float32, copy=False))


def rest_names(table: Table) -> list[str]:
    """The properties that hold harmonics above degree 0, as the red, green and blue of each in turn."""
    count = sum(name.startswith("f_rest_") for name in table.dtype.names or ())
    if count not in REST_COUNTS:
        raise ValueError(f"its {count} f_rest properties fit no harmonics of degree 0 to 3")
    return [f"f_rest_{index}" for index in np.arange(count).reshape(3, count // 3).T.flat]


def _read_text(words: Iterator[bytes], row: np.dtype[np.void], count: int) -> Table:
    width = len(row.names or ())
    values = np.array(list(islice(words, count * width)), float)
    if len(values) < count * width:
        raise ValueError(CUT_OFF)
    return unstructured_to_structured(values.reshape(count, width), row)


def _read_binary(file: BinaryIO, row: np.dtype[np.void], count: int) -> Table:
    if os.fstat(file.fileno()).st_size - file.tell() < count * row.itemsize:
        raise ValueError(CUT_OFF)
    return np.fromfile(file, row, count)


def _read_header(file: BinaryIO) -> tuple[str, dict[str, tuple[int, list[tuple[str, str]]]]]:
    """The encoding, and each element's number of rows and the names and types in a row."""
    encoding, elements, row, past_lists = "", {}, list[tuple[str, str]](), False
    for words in _header_lines(file):
        match words:
            case _ if past_lists:
                pass
            case ["format", name, _] if name in BYTE_ORDERS:
                encoding = name
            case ["comment" | "obj_info", *_] | []:
                pass
            case ["element", name, number] if number.isdecimal():
                row = []
                elements[name] = (check_count(int(number)), row)
            case ["property", "list", *_] if elements:
                row.clear()
                past_lists = True
            case ["property", kind, name] if elements and encoding and kind in TYPES:
                row.append((name, BYTE_ORDERS[encoding] + TYPES[kind]))
            case _:
                raise ValueError(f"its header has an unsupported line, {' '.join(words)[:60]!r}")
    return encoding, elements


def _header_lines(file: BinaryIO) -> Iterator[list[str]]:
    if file.readline(MAX_LINE_BYTES).removeprefix(BOM_UTF8).strip() != b"ply":
        raise ValueError("it is not a PLY file")
    while (line := file.readline(MAX_LINE_BYTES)).endswith(b"\n"):
        if line.strip() == b"end_header":
            return
        yield line.decode("latin-1").split()
    raise ValueError(CUT_OFF)
