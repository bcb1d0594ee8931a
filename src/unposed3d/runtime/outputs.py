"""Where a command may write, and what `overwrite` may replace. docs/outputs.md gives the rules."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike, clear_scraps, replacing_directory, writing_to

FORMAT_VERSION = 1
LIST_FILE = ".unposed3d.json"
CLUTTER = (".DS_Store", "._", "Thumbs.db", "desktop.ini")  # how the names start that file managers leave behind
ASSET_FILES = ("vehicle.json", "vehicle.ply", "body.safetensors", "preview.png")


@dataclass(frozen=True)
class OutputKind:
    """A kind of folder that is written whole. `overwrite` replaces one of the same kind that holds nothing else."""

    name: str  # with its article, as messages and the list of files call it
    recognise: Callable[[Path], Iterable[str]]  # a folder's own files, when it has no list of them
    listed: bool = True  # False if `recognise` is exact, so that no list is needed

    def check(self, path: PathLike, overwrite: bool = False, inputs: Iterable[PathLike] = ()) -> None:
        """Raise InputError if `writing` would. A folder among the `inputs` stands for the files directly in it."""
        target = Path(os.path.realpath(path))
        with writing_to(path):
            if Path.cwd().is_relative_to(target):
                raise InputError(f"{path} is the current directory or holds it; choose a new directory")
            if target.exists() and not target.is_dir():
                raise InputError(f"{path} exists and is not a directory")
            if os.path.ismount(target):
                raise InputError(f"{path} is a mount point, which can't be replaced; choose a new directory inside it")
            _check_writable(path, target.parent)
            clear_scraps(target.parent)
            clear_scraps(target)
            if not (target.exists() and any(_files_under(target))):
                return
            _check_spares(path, inputs)
            own = self._own_files(target)
            if other := next((name for name in _files_under(target) if name not in own), None):
                if any(os.path.lexists(target / name) for name in own):
                    raise InputError(f"{path} holds {other}, which is no part of {self.name}; move that away first")
                raise InputError(f"{path} is not empty, and is not {self.name}; choose another directory")
            if not overwrite:
                raise InputError(f"{path} exists and is not empty; choose another directory or use --overwrite")

    @contextmanager
    def writing(self, path: PathLike, overwrite: bool = False, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
        """Yield an empty temporary directory, which becomes `path` if the block succeeds."""
        self.check(path, overwrite, inputs)
        with replacing_directory(path) as draft:
            yield draft
            if self.listed:
                record = {"format_version": FORMAT_VERSION, "kind": self.name, "files": sorted(_files_under(draft))}
                (draft / LIST_FILE).write_text(json.dumps(record, indent=1) + "\n")
            self.check(path, overwrite)  # it may have been filled meanwhile

    def _own_files(self, folder: Path) -> set[str]:
        try:
            record = json.loads((folder / LIST_FILE).read_bytes())
            is_ours = record["kind"] == self.name and record["format_version"] <= FORMAT_VERSION
            return {*record["files"], LIST_FILE} if is_ours else set()
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return {*self.recognise(folder), LIST_FILE}


def is_record(path: Path) -> bool:
    """Whether this is a JSON file of ours, and not another program's of the same name."""
    return path.is_file() and b'"format_version"' in path.read_bytes()


def _stills_in(folder: Path) -> Iterator[str]:
    for number in takewhile(lambda number: (folder / f"{number:04}.depth.npy").exists(), count()):
        yield from (f"{number:04}.png", f"{number:04}.depth.npy")


ASSET = OutputKind("an asset", lambda folder: ASSET_FILES if is_record(folder / ASSET_FILES[0]) else (), listed=False)
STILLS = OutputKind("a set of stills", _stills_in)


def check_file(path: PathLike, overwrite: bool = False, inputs: Iterable[PathLike] = ()) -> None:
    """Raise InputError unless an output that is one file may be written to `path`. `inputs` are files or assets."""
    target = Path(os.path.realpath(path))
    with writing_to(path):
        _check_writable(path, target.parent)
        clear_scraps(target.parent)
        if target.name in ASSET.recognise(target.parent):
            raise InputError(f"{path} is an asset's own file; choose another name")
        if target.exists():
            _check_spares(path, (Path(source, name) for source in inputs for name in _own_names(source)))
            if not overwrite:
                raise InputError(f"{path} exists; choose another name or use --overwrite")


def check_apart(path: PathLike, *trees: PathLike) -> None:
    """Raise InputError if the output `path` would become part of a folder that is read whole, or holds one."""
    target = Path(os.path.realpath(path))
    for tree in trees:
        if target.is_relative_to(source := Path(os.path.realpath(tree))) or source.is_relative_to(target):
            raise InputError(f"{path} and {tree} must not lie one inside the other")


def check_resumable(path: PathLike, marker: str) -> None:
    """Raise InputError unless a job may work inside `path`: it has the job's `marker`, or only hidden files."""
    with writing_to(path):
        names = os.listdir(path) if Path(path).exists() else []  # one look, as other processes may be starting too
        if marker not in names and not all(name.startswith(".") for name in names):
            raise InputError(f"{path} is not empty, and has no {marker} to resume from; choose another directory")
        _check_writable(path, Path(os.path.realpath(path)))
        clear_scraps(Path(path))


def locked(lock: Path, job: str | None = None) -> ExitStack:
    """Hold a lock until the block ends or the process dies. With a `job`, refuse to wait for another of its kind."""
    held = ExitStack()
    with writing_to(lock.parent):
        try:
            held.enter_context(FileLock(lock, 0 if job else -1))
        except Timeout as error:
            raise InputError(f"another {job} is writing to {lock.parent}; wait for it to end") from error
    return held


def _check_writable(path: PathLike, folder: Path) -> None:
    existing = next(place for place in (folder, *folder.parents) if place.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise InputError(f"can't write {path}: {existing} is not a writable directory")


def _own_names(source: PathLike) -> Iterable[str]:
    return ASSET_FILES if os.path.isdir(source) else [""]


def _check_spares(path: PathLike, inputs: Iterable[PathLike]) -> None:
    target = os.path.realpath(path)
    for source in map(Path, inputs):
        inside = source.glob("*") if os.path.isdir(source) else ()
        for file in (source, *filter(os.path.isfile, inside)):
            if Path(os.path.realpath(file)).is_relative_to(target):
                raise InputError(f"replacing {path} would delete the input {file}; choose another destination")


def _files_under(folder: Path, prefix: str = "") -> Iterator[str]:
    """Whatever isn't a real directory, at any depth."""
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.is_symlink():
            yield from _files_under(path, f"{prefix}{path.name}/")
        elif not path.name.startswith(CLUTTER):
            yield prefix + path.name
