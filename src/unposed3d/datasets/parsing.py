"""Reading a data set's text files, so that whatever is wrong with one becomes a line that names it."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unposed3d.runtime.errors import InputError, brief_reason

ENCODING = "utf-8-sig"
MALFORMED = (OSError, ValueError, TypeError, IndexError, AttributeError, OverflowError, RuntimeError, csv.Error)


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
