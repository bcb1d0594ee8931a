import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import atomic_directory, atomic_file, check_destination, check_resumable


def contents(folder: Path) -> dict[str, str]:
    paths = folder.rglob("*")
    return {path.relative_to(folder).as_posix(): path.read_text() if path.is_file() else "" for path in paths}


def write_car(path: Path, overwrite: bool = False, failure: BaseException | None = None) -> None:
    with atomic_directory(path, overwrite) as draft:
        (draft / "new").write_text("new")
        if failure:
            raise failure


@pytest.fixture
def occupied(tmp_path: Path) -> Path:
    (tmp_path / "car").mkdir()
    (tmp_path / "car/old").write_text("old")
    return tmp_path / "car"


def test_errors_and_files_load_without_torch() -> None:
    code = "import sys, unposed3d.runtime.files; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_outputs_get_parents_and_follow_the_umask(tmp_path: Path) -> None:
    previous = os.umask(0o027)
    try:
        write_car(tmp_path / "a/car")
        with atomic_file(tmp_path / "b/note.txt") as draft:
            draft.write_text("note")
            assert not (tmp_path / "b/note.txt").exists()
    finally:
        os.umask(previous)
    assert contents(tmp_path) == {"a": "", "a/car": "", "a/car/new": "new", "b": "", "b/note.txt": "note"}
    assert stat.S_IMODE((tmp_path / "a/car").stat().st_mode) == 0o750
    assert stat.S_IMODE((tmp_path / "b/note.txt").stat().st_mode) == 0o640


def test_an_interrupted_file_keeps_the_old_one(occupied: Path) -> None:
    def write() -> None:
        with atomic_file(occupied / "old") as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert contents(occupied) == {"old": "old"}


def test_an_empty_directory_is_filled(tmp_path: Path) -> None:
    write_car(tmp_path)
    assert contents(tmp_path) == {"new": "new"}


def test_a_full_directory_is_replaced_only_when_asked(occupied: Path) -> None:
    with pytest.raises(InputError, match="not empty"):
        write_car(occupied)
    write_car(occupied, overwrite=True)
    assert contents(occupied.parent) == {"car": "", "car/new": "new"}


def test_a_full_disk_loses_nothing(occupied: Path) -> None:
    with pytest.raises(InputError, match="No space"):
        write_car(occupied, overwrite=True, failure=OSError(28, "No space left on device"))
    assert contents(occupied.parent) == {"car": "", "car/old": "old"}


def test_a_failed_swap_loses_nothing(occupied: Path) -> None:
    with pytest.raises(InputError), atomic_directory(occupied, overwrite=True) as draft:
        draft.rmdir()
    assert contents(occupied.parent) == {"car": "", "car/old": "old"}


def test_a_directory_filled_meanwhile_is_kept(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="not empty"), atomic_directory(tmp_path):
        (tmp_path / "other").write_text("other")
    assert contents(tmp_path) == {"other": "other"}


@pytest.mark.parametrize("path", ["", ".", "..", "../car", "old", "old/below"])
def test_unsafe_destinations_are_refused(occupied: Path, monkeypatch: pytest.MonkeyPatch, path: str) -> None:
    monkeypatch.chdir(occupied)
    with pytest.raises(InputError):
        check_destination(path, overwrite=True)


def test_a_mounted_volume_is_refused_before_the_work(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(os.path, "ismount", lambda path: path == tmp_path)
    with pytest.raises(InputError, match="mount point"):
        check_destination(tmp_path)
    check_resumable(tmp_path, "run.json")


def test_a_pipe_is_not_replaced(tmp_path: Path) -> None:
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="pipe, not a file"), atomic_file(tmp_path / "pipe") as draft:
        draft.touch()


def test_a_job_starts_beside_another_that_is_claiming_the_same_directory(tmp_path: Path) -> None:
    with atomic_file(tmp_path / "run.json") as draft:
        draft.touch()
        check_resumable(tmp_path, "run.json")
    check_resumable(tmp_path, "run.json")
    with pytest.raises(InputError, match="not empty"):
        check_resumable(tmp_path, "other.json")
