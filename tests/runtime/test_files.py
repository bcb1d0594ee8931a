import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import atomic_file, clear_scraps
from unposed3d.runtime.outputs import LIST_FILE, OutputKind, check_apart, check_file, check_resumable

CAR = OutputKind("a car", lambda folder: ["old", "new"], listed=False)
FLEET = OutputKind("a fleet", lambda folder: [])
HALFWAY = """
import sys, time, unposed3d.cli
from unposed3d.runtime.outputs import ASSET

def wait():
    with ASSET.writing(sys.argv[-1]) as draft:
        (draft / "half").touch()
        print(flush=True)
        time.sleep(600)

sys.modules["unposed3d.cli.main"].tyro.extras.subcommand_cli_from_dict = lambda *_, **__: wait()
unposed3d.cli.main()
"""


def contents(folder: Path) -> dict[str, str]:
    paths = folder.rglob("*")
    return {path.relative_to(folder).as_posix(): path.read_text() if path.is_file() else "" for path in paths}


def write_car(path: Path, overwrite: bool = False, failure: BaseException | None = None) -> None:
    with CAR.writing(path, overwrite) as draft:
        (draft / "new").write_text("new")
        if failure:
            raise failure


def write_fleet(path: Path, *names: str, overwrite: bool = False) -> None:
    with FLEET.writing(path, overwrite) as draft:
        for name in names:
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(name)


@pytest.fixture
def occupied(tmp_path: Path) -> Path:
    (tmp_path / "car").mkdir()
    (tmp_path / "car/old").write_text("old")
    return tmp_path / "car"


def test_errors_and_outputs_load_without_torch() -> None:
    code = "import sys, unposed3d.runtime.outputs; sys.exit('torch' in sys.modules)"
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
    with pytest.raises(InputError), CAR.writing(occupied, overwrite=True) as draft:
        draft.rmdir()
    assert contents(occupied.parent) == {"car": "", "car/old": "old"}


def test_a_directory_filled_meanwhile_is_kept(tmp_path: Path) -> None:
    with pytest.raises(InputError, match="not empty"), CAR.writing(tmp_path):
        (tmp_path / "other").write_text("other")
    assert contents(tmp_path) == {"other": "other"}


@pytest.mark.parametrize("path", ["", ".", "..", "../car", "old", "old/below"])
def test_unsafe_destinations_are_refused(occupied: Path, monkeypatch: pytest.MonkeyPatch, path: str) -> None:
    monkeypatch.chdir(occupied)
    with pytest.raises(InputError):
        CAR.check(path, overwrite=True)


def test_a_mounted_volume_is_refused_before_the_work(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(os.path, "ismount", lambda path: path == tmp_path)
    with pytest.raises(InputError, match="mount point"):
        CAR.check(tmp_path)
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


def test_overwriting_replaces_the_files_that_were_written_and_a_file_managers_clutter(tmp_path: Path) -> None:
    write_fleet(tmp_path, "a", "deep/b")
    (tmp_path / "deep/.DS_Store").touch()
    write_fleet(tmp_path, "c", overwrite=True)
    assert set(contents(tmp_path)) == {"c", LIST_FILE}


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("mine", ["notes.txt", ".git", "deep/c", "link"])
def test_a_users_file_is_never_deleted_nor_is_that_advised(tmp_path: Path, mine: str, overwrite: bool) -> None:
    write_fleet(tmp_path, "a", "deep/b")
    (tmp_path / mine).symlink_to("deep") if mine == "link" else (tmp_path / mine).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"holds {mine}, which is no part of a fleet") as refusal:
        write_fleet(tmp_path, "a", overwrite=overwrite)
    assert "--overwrite" not in str(refusal.value)
    assert contents(tmp_path) == before


def test_one_kind_of_output_never_replaces_another(tmp_path: Path) -> None:
    write_fleet(tmp_path, "old")
    with pytest.raises(InputError, match="is not a car"):
        write_car(tmp_path, overwrite=True)


def test_an_input_is_followed_through_links(occupied: Path, tmp_path: Path) -> None:
    (tmp_path / "pick").mkdir()
    (tmp_path / "pick/a.jpg").symlink_to(occupied / "old")
    with pytest.raises(InputError, match=r"would delete the input .*a\.jpg"):
        CAR.check(occupied, True, [tmp_path / "pick"])
    with pytest.raises(InputError, match="would delete the input"):
        check_file(occupied / "old", True, [tmp_path / "pick/a.jpg"])
    CAR.check(occupied, True, [tmp_path])  # only the files directly in it are read

    (tmp_path / "alias").symlink_to(occupied)
    for out in (tmp_path / "alias/new", tmp_path):
        with pytest.raises(InputError, match="one inside the other"):
            check_apart(out, occupied)


def test_a_read_only_folder_is_not_resumed_in(occupied: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(os, "access", lambda path, mode: path != occupied)  # modes don't bind root
    with pytest.raises(InputError, match="not a writable directory"):
        check_resumable(occupied, "old")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_what_a_stopped_command_began_goes_at_once_or_with_the_next(tmp_path: Path, stop: int) -> None:
    with subprocess.Popen([sys.executable, "-c", HALFWAY, tmp_path / "car"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            clear_scraps(tmp_path)
            assert list(tmp_path.glob(".*/draft/half"))  # it is alive, and so is left alone
        finally:
            process.send_signal(stop)
    assert process.returncode == (143 if stop == signal.SIGTERM else -stop)
    assert bool(contents(tmp_path)) == (stop == signal.SIGKILL)
    write_car(tmp_path / "other")
    assert contents(tmp_path) == {"other": "", "other/new": "new"}


def test_an_output_that_a_kill_left_aside_is_put_back(occupied: Path, tmp_path: Path) -> None:
    (tmp_path / ".unposed3d-x.partial/previous").mkdir(parents=True)
    occupied.rename(tmp_path / ".unposed3d-x.partial/previous/car")
    with pytest.raises(InputError, match="exists"):
        write_car(occupied)
    assert contents(tmp_path) == {"car": "", "car/old": "old"}
