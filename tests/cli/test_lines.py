"""What reaches the terminal."""

import importlib
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors import SafetensorError

from unposed3d.cli import main
from unposed3d.runtime.errors import IncompleteError, InputError, Unposed3dWarning, printable


def run(monkeypatch, action):
    def command() -> None:
        action()

    monkeypatch.setattr(importlib.import_module("unposed3d.cli.main"), "COMMANDS", (command,))
    main(["command"])


def raising(error):
    def action():
        raise error

    return action


@given(st.text(st.characters(max_codepoint=0x2100) | st.sampled_from("\x1b\x9b\n\r\udce9\u202e")))
def test_any_name_prints_as_one_harmless_line(name):
    line = printable(f"<{name}>")
    assert len(line.splitlines()) == 1
    assert not set(line) & set("\x1b\x9b\u202e")
    assert line.encode().decode() == printable(line) == str(InputError(f"<{name}>"))


def test_ordinary_names_print_as_they_are():
    assert printable("गाड़ी\u200c 車\u3000é\u202f.jpg") == "गाड़ी\u200c 車\u3000é\u202f.jpg"
    assert printable("caf\udce9\x1b[2J") == r"caf\xe9\x1b[2J"


@pytest.mark.parametrize(
    ("error", "line"),
    [
        (torch.OutOfMemoryError(), "the device ran out of memory"),
        (RuntimeError("MPS backend out of memory (MPS allocated: 8 GB)"), "the device ran out of memory"),
        (SafetensorError("Path caf\ufffd/a.safetensors is not valid UTF-8"), "a file or a folder has a name"),
        (MemoryError(), "this machine ran out of memory"),
        (OSError(30, "Read-only file system", "run/\x1b[2J"), r"run/\x1b[2J: Read-only file system"),
    ],
)
def test_the_machines_failures_get_one_line(monkeypatch, error, line):
    with pytest.raises(SystemExit) as stop:
        run(monkeypatch, raising(error))
    assert stop.value.code.startswith(f"unposed3d: {line}")


def test_our_own_faults_keep_their_traceback(monkeypatch):
    with pytest.raises(RuntimeError, match="shapes"):
        run(monkeypatch, raising(RuntimeError("shapes differ")))


def test_warnings_and_failed_cars_get_a_line_each(monkeypatch, capsys):
    run(monkeypatch, lambda: warnings.warn("a\x07", Unposed3dWarning, stacklevel=1))
    with pytest.raises(SystemExit, match="1 of 2"):
        run(monkeypatch, raising(IncompleteError("1 of 2 cars failed", {"b\n": "cut off"})))
    assert capsys.readouterr().err == "warning: a\\x07\nfailed: b\\n: cut off\n"
