"""Reading a data set's text files, so that whatever is wrong with one becomes a line that names it."""

from __future__ import annotations

import csv
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unposed3d.runtime.errors import InputError, brief_reason

ENCODING = "utf-8-sig"
MALFORMED = (OSError, ValueError, TypeError, IndexError, AttributeError, ArithmeticError, RuntimeError, csv.Error)


@contextmanager
def reading(subject: Path | str) -> Iterator[None]:
    """Blame `subject` for the errors that malformed contents cause."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{subject} has no {error}") from error
    except UnicodeError as error:
        raise InputError(f"{subject} can't be read: save it as UTF-8") from error
    except MALFORMED as error:
        raise InputError(f"{subject} can't be read: {brief_reason(error)}") from error


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that isn't blank, after the words that say where it is."""
    with reading(path), path.open(encoding=ENCODING) as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                yield f"{path}, line {number},", line.strip()


def read_header(path: Path) -> tuple[list[str], str]:
    """A CSV table's column names, and its separator: spreadsheets in much of the world use semicolons."""
    _, line = next(read_lines(path), ("", ""))
    separator = max(",;\t", key=line.count)
    with reading(path):
        return [name.strip().lower() for name in next(csv.reader([line], delimiter=separator))], separator


def has_columns(path: Path, *names: str) -> bool:
    """For recognising a layout, so a file that isn't a table merely has none."""
    try:
        return set(names) <= set(read_header(path)[0])
    except InputError:
        return False


def read_table(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Each CSV row that isn't blank, as its filled cells, after the words that say where it is."""
    names, separator = read_header(path)
    with reading(path), path.open(encoding=ENCODING, newline="") as file:
        rows = csv.reader(file, delimiter=separator)
        for row in islice((row for row in rows if "".join(row).strip()), 1, None):
            where = f"{path}, line {rows.line_num},"
            if "".join(row[len(names) :]).strip():
                raise InputError(f"{where} has more cells than the header")
            yield where, {name: cell.strip() for name, cell in zip(names, row, strict=False) if cell.strip()}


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
    return folder / text.replace("\\", "/")
