"""The lines, tables, numbers and paths in a data set's text files."""

from __future__ import annotations

import csv
import json
import math
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unposed3d.runtime.errors import InputError
from unposed3d.runtime.reading import MALFORMED, PATH_ADVICE, reading

ENCODING = "utf-8-sig"
SEPARATOR_NOTE = re.compile("sep=.?")  # a line above the header, for Excel
JSON_ESCAPES = re.compile("[\b\f\n\r\t]")  # what a path's single backslash and the letter after it turn into


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that isn't blank, after the words that say where it is."""
    with reading(path), path.open(encoding=ENCODING) as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                yield f"{path}, line {number},", line.strip()


def tables_in(folder: Path) -> list[Path]:
    """Its CSV files, in whatever case their names end, without the hidden ones that macOS and spreadsheets leave."""
    return sorted(folder.glob("[!.~]*.[cC][sS][vV]"))


def read_header(path: Path) -> tuple[list[str], str]:
    """A CSV table's column names, and its separator: spreadsheets in much of the world use semicolons."""
    line = next((line for _, line in read_lines(path) if not SEPARATOR_NOTE.fullmatch(line)), "")
    separator = max(",;\t", key=line.count)
    with reading(path):
        return [name.strip().lower() for name in next(csv.reader([line], delimiter=separator))], separator


def has_columns(path: Path, *names: str) -> bool:
    """For recognising a layout, so a file that isn't a table merely has none."""
    try:
        return set(names) <= set(read_header(path)[0])
    except InputError:
        return False


def read_table(path: Path, *columns: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each CSV row that isn't blank, as its filled cells by lower-case column, after the words that say where it is.

    The table must have each of `columns`, and only once.
    """
    names, separator = read_header(path)
    for column in columns:
        if (count := names.count(column)) != 1:
            raise InputError(f"{path} has {count or 'no'} columns called {column} in its first row, which needs one")
    with reading(path), path.open(encoding=ENCODING, newline="") as file:
        rows = csv.reader(file, delimiter=separator)
        filled = (row for row in rows if (text := "".join(row).strip()) and not SEPARATOR_NOTE.fullmatch(text))
        for row in islice(filled, 1, None):
            where = f"{path}, line {rows.line_num},"
            if "".join(row[len(names) :]).strip():
                raise InputError(f"{where} has more cells than the header")
            yield where, {name: cell.strip() for name, cell in zip(names, row, strict=False) if cell.strip()}


def parse_number(cell: str) -> float:
    """A table's number, with a decimal point, a decimal comma or neither. Raises ValueError."""
    if not math.isfinite(value := float(cell.replace(",", "."))):
        raise ValueError(f"{cell} is not a finite number")
    return value


def parse_id(value: object) -> str:
    """An id as text. Spreadsheets and pandas turn 17 into 17.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", str(value))


def grouped(rows: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, list[Any]]]:
    """JSON values gathered by key, in order of first appearance. They wait on disk, however many there are."""
    with closing(sqlite3.connect("", check_same_thread=False)) as store:  # a temporary file
        store.execute("create table rows (key, value)")
        store.executemany("insert into rows values (?, ?)", ([*map(json.dumps, row)] for row in rows))
        store.execute("create index by_key on rows (key)")
        for (key,) in store.execute("select key from rows group by key order by min(rowid)"):
            values = store.execute("select value from rows where key = ? order by rowid", (key,))
            yield json.loads(key), [json.loads(value) for (value,) in values]


def numbers(values: Any, name: str, *shape: int) -> Tensor:
    """Finite numbers of `shape`, given nested or as one list, row by row."""
    problem = f"{name} must be {'×'.join(map(str, shape))} finite numbers"
    try:
        tensor = torch.tensor(values, dtype=torch.float64)
        tensor = tensor.view(shape) if tensor.ndim == 1 else tensor
    except MALFORMED as error:
        raise ValueError(problem) from error
    if tensor.shape != shape or not tensor.float().isfinite().all():
        raise ValueError(problem)
    return tensor.float()


def relative_path(folder: Path, text: str) -> Path:
    """A path that a file in `folder` names, also if it was written on Windows."""
    if not isinstance(text, str) or not text or "\0" in text:
        raise ValueError(f"{text!r} is not a file's path")
    path = folder / text.replace("\\", "/")
    if JSON_ESCAPES.search(text) and not path.exists():
        raise ValueError(f"{text!r} is not a file's path; {PATH_ADVICE}")
    return path
