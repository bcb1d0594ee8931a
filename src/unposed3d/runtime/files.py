"""Writing files and directories so that they appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from unposed3d.runtime.errors import InputError, brief_reason

PathLike = str | os.PathLike[str]


def check_destination(path: PathLike, overwrite: bool = False, inputs: Iterable[PathLike] = ()) -> None:
    """Raise InputError if `atomic_directory` would refuse `path`, or would destroy one of `inputs`."""
    target = Path(path).resolve()
    with _reporting_failure(path):
        if Path.cwd().is_relative_to(target):
            raise InputError(f"{path} is the current directory or holds it; choose a new directory")
        if target.exists() and not target.is_dir():
            raise InputError(f"{path} exists and is not a directory")
        if os.path.ismount(target):
            raise InputError(f"{path} is a mount point, which can't be replaced; choose a new directory inside it")
        if target.exists() and not overwrite and any(target.iterdir()):
            raise InputError(f"{path} exists and is not empty; choose another directory or use --overwrite")
        for source in inputs:
            if target.exists() and Path(source).resolve().is_relative_to(target):
                raise InputError(f"replacing {path} would delete the input {source}; choose another directory")
        ancestor = next(parent for parent in target.parents if parent.exists())
        if not (ancestor.is_dir() and os.access(ancestor, os.W_OK | os.X_OK)):
            raise InputError(f"can't write {path}: {ancestor} is not a writable directory")


def check_resumable(path: PathLike, marker: str) -> None:
    """Raise InputError unless a job may work inside `path`: it has the job's `marker`, or only hidden files."""
    with _reporting_failure(path):
        names = os.listdir(path) if Path(path).exists() else []  # one look, as other processes may be starting too
    if marker not in names and not all(name.startswith(".") for name in names):
        raise InputError(f"{path} is not empty, and has no {marker} to resume from; choose another directory")


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path of the same name, which replaces `path` if the block succeeds."""
    target = Path(path).resolve()
    if os.path.exists(target) and not target.is_file():
        raise InputError(f"{path} is a {'directory' if target.is_dir() else 'device or a pipe'}, not a file")
    with _reporting_failure(path), _scratch_beside(target) as scratch:
        draft = scratch / target.name
        yield draft
        draft.replace(target)


@contextmanager
def atomic_directory(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty temporary directory, which becomes `path` if the block succeeds."""
    check_destination(path, overwrite)
    target = Path(path).resolve()
    with _reporting_failure(path), _scratch_beside(target) as scratch:
        draft = scratch / "draft"
        draft.mkdir()
        yield draft
        check_destination(path, overwrite)  # it may have been filled meanwhile
        _swap_in(draft, target, previous=scratch.with_suffix(".previous"))


def _swap_in(draft: Path, target: Path, previous: Path) -> None:
    """Keep the old contents at `previous`, outside the scratch directory, until the new ones are in place."""
    try:
        if target.exists():
            target.rename(previous)
        draft.rename(target)
    except BaseException:
        if previous.exists() and not target.exists():
            previous.rename(target)
        raise
    shutil.rmtree(previous, ignore_errors=True)


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    """A private directory on the target's file system. What is made inside it follows the umask."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unposed3d-", suffix=".partial", dir=target.parent) as scratch:
        yield Path(scratch)


@contextmanager
def _reporting_failure(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"can't write {path}: {brief_reason(error)}") from error
