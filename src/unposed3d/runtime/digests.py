"""The one notion of "the same input": the same content, whatever its files are called and wherever they lie."""

import functools
import hashlib
import json
import stat
import time
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import torch

LENGTH = 16  # hexadecimal digits
SETTLED = 3.0  # seconds, past the coarsest file system's clock, after which any change shows in a file's times
PACKAGE = Path(__file__).parents[1]


def digest(*values: object) -> str:
    """A short text that changes if any value does. Stored outputs hold these, so the encoding must never change.

    A `Path` stands for all the bytes of its file, and a `str` for itself. Arrays and tensors stand for their numbers.
    Lists, tuples, mappings and dataclasses stand for what they hold. A dataclass's name and its fields that are at
    their default are left out, so it may gain an optional field.
    """
    return hashlib.sha256(json.dumps(values, default=_plain, sort_keys=True).encode()).hexdigest()[:LENGTH]


@functools.cache
def product_digest() -> str:
    """Of this installation's code and bundled weights."""
    files = (path for suffix in ("py", "safetensors") for path in PACKAGE.rglob(f"*.{suffix}"))
    return digest({path.relative_to(PACKAGE).as_posix(): path for path in files})


def _plain(value: object) -> object:
    if isinstance(value, Path):
        return {"file": _file_hash(value)}
    if isinstance(value, torch.Tensor):
        return _plain(value.detach().cpu().double().numpy())
    if isinstance(value, np.ndarray):
        return {"shape": value.shape, "numbers": hashlib.sha256(value.astype("<f8").tobytes()).hexdigest()}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    if is_dataclass(value):
        held = ((field, getattr(value, field.name)) for field in fields(value))
        return {
            field.name: item for field, item in held if type(item) is not type(field.default) or item != field.default
        }
    raise TypeError(f"a {type(value).__name__} has no digest")


def _file_hash(path: Path) -> str | None:
    """None if it can't be read. Whoever needs the file names the cause."""
    try:
        facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):
            return None
        is_settled = time.time() - max(facts.st_mtime, facts.st_ctime) > SETTLED
        state = (facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
        return (_read_hash if is_settled else _read_hash.__wrapped__)(path, state)
    except (OSError, ValueError):
        return None


@functools.lru_cache(maxsize=1 << 15)  # the cars of a log share their frames
def _read_hash(path: Path, _state: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
