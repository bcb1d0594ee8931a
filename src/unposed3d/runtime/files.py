"""Writing files and directories so that they appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from unposed3d.runtime.errors import NOT_UTF8, InputError, brief_reason

PathLike = str | os.PathLike[str]

SCRATCH_PREFIX, SCRATCH_SUFFIX = ".unposed3d-", ".partial"
SCRAPS = f"{SCRATCH_PREFIX}*{SCRATCH_SUFFIX}"
LOCK, DRAFT, PREVIOUS = ".lock", "draft", "previous"  # in a scratch directory
NO_LOCK = (OSError, NotImplementedError)  # another process holds it, or the file system has none


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path of the same name, which replaces `path` if the block succeeds."""
    target = Path(os.path.realpath(path))
    if os.path.exists(target) and not target.is_file():
        raise InputError(f"{path} is a {'directory' if target.is_dir() else 'device or a pipe'}, not a file")
    with writing_to(path), _scratch_beside(target) as scratch:
        draft = scratch / DRAFT / target.name
        yield draft
        draft.replace(target)


@contextmanager
def replacing_directory(path: PathLike) -> Iterator[Path]:
    """Yield an empty directory, which takes the place of `path` and all in it. `outputs` decides whether it may."""
    target = Path(os.path.realpath(path))
    with writing_to(path), _scratch_beside(target) as scratch:
        yield scratch / DRAFT
        (scratch / PREVIOUS).mkdir()
        if target.exists():
            target.rename(scratch / PREVIOUS / target.name)
        (scratch / DRAFT).rename(target)
        (scratch / PREVIOUS).rename(scratch / DRAFT)  # never to be put back


def clear_scraps(folder: Path, sole_writer: bool = False) -> None:
    """Remove what killed processes left in `folder`, first putting back whatever one was about to replace."""
    for scratch in list(folder.glob(SCRAPS)):
        with suppress(*NO_LOCK):
            # A writer makes its draft only once it holds the lock, so an empty directory may be a living one's.
            if not scratch.is_symlink() and (sole_writer or set(os.listdir(scratch)) - {LOCK}):
                lock = FileLock(scratch / LOCK, timeout=0)
                lock.acquire()
                _discard(scratch, lock)


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    """A private directory on the target's file system. What is made inside it follows the umask."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(SCRATCH_SUFFIX, SCRATCH_PREFIX, target.parent))
    lock = FileLock(scratch / LOCK, timeout=0, thread_local=False)
    try:
        with suppress(*NO_LOCK):
            lock.acquire()
        (scratch / DRAFT).mkdir()
        yield scratch
    finally:
        _discard(scratch, lock)


def _discard(scratch: Path, lock: FileLock) -> None:
    try:
        for previous in (scratch / PREVIOUS).glob("*"):
            if not os.path.lexists(scratch.parent / previous.name):
                previous.rename(scratch.parent / previous.name)
    finally:
        lock.release()
    shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def writing_to(path: PathLike) -> Iterator[None]:
    """Blame `path` for the system's errors."""
    try:
        yield
    except OSError as error:
        raise InputError(f"can't write {path}: {brief_reason(error)}") from error
    except UnicodeEncodeError as error:  # from a library that takes no other path
        raise InputError(f"can't write {path}: {NOT_UTF8}") from error
