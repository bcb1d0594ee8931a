import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.render.scenes import random_splats
from unposed3d.cli import main
from unposed3d.cli.main import COMMANDS
from unposed3d.runtime import devices
from unposed3d.runtime.devices import CPU, current_device, room_on, run_on, use_device
from unposed3d.runtime.errors import InputError, ModelError
from unposed3d.training.loop import make_accelerator


@pytest.fixture(autouse=True)
def forgetting(monkeypatch):
    monkeypatch.setenv(devices.VARIABLE, "cpu")
    yield
    devices._find.cache_clear()


def with_cards(monkeypatch, count, trouble=None):
    def ones(*_, device):
        if trouble:
            raise RuntimeError(trouble)
        return torch.zeros(1)

    devices._find.cache_clear()
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda") if count else None)
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: count)
    monkeypatch.setattr(torch, "ones", ones)


@pytest.mark.parametrize(
    ("cards", "rank", "name", "chosen"),
    [
        (0, 0, "auto", "cpu"),
        (2, 0, "auto", "cuda:0"),
        (2, 1, "auto", "cuda:1"),
        (2, 3, "cuda", "cuda:1"),
        (2, 0, "cuda:1", "cuda:1"),
        (2, 0, "cpu", "cpu"),
    ],
)
def test_choosing(monkeypatch, cards, rank, name, chosen):
    with_cards(monkeypatch, cards)
    monkeypatch.setenv("LOCAL_RANK", str(rank))
    assert use_device(name) == current_device() == torch.device(chosen)


@pytest.mark.parametrize("name", ["cuda:2", "mps", "gpu", "meta", ""])
def test_a_device_that_is_not_there_is_refused_and_changes_nothing(monkeypatch, name):
    with_cards(monkeypatch, 2)
    with pytest.raises(ModelError, match=f"no device '{name}' here; PyTorch finds cpu, cuda:0, cuda:1"):
        use_device(name)
    assert current_device() == CPU


def test_a_card_that_fails_is_passed_over_unless_it_was_asked_for(monkeypatch):
    with_cards(monkeypatch, 1, trouble="CUDA error: no kernel image is available\nand more")
    with pytest.warns(UserWarning, match="no kernel image.*using the CPU"):
        assert use_device("auto") == CPU
    with pytest.raises(ModelError, match="cuda:0 doesn't work"):
        use_device("cuda")


def test_processes_that_would_share_a_card_are_refused(monkeypatch):
    with_cards(monkeypatch, 1)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    use_device("auto")
    with pytest.raises(InputError, match="2 processes need a GPU each"):
        make_accelerator()


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.__name__)
def test_every_command_takes_a_device(command, capsys):
    with pytest.raises(SystemExit):
        main([command.__name__, "--help"])
    assert "--device auto|cpu" in capsys.readouterr().out


def test_a_command_refuses_a_missing_device_before_it_works(tmp_path):
    with pytest.raises(SystemExit, match="there is no device 'cuda:99'"):
        main(["demo", "--out", str(tmp_path / "car"), "--device", "cuda:99"])
    assert not any(tmp_path.iterdir())


def test_nothing_is_copied_to_where_it_already_is():
    splats = random_splats(3)
    assert run_on(CPU, lambda given: given, splats) is splats


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        RuntimeError("MPS backend out of memory (MPS allocated: 8.9 GB, other allocations: 1 MB)"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_full_card_gets_one_clear_line(error):
    def allocate(_):
        raise error

    card = torch.device("meta")
    for home in (CPU, card):
        with pytest.raises(ModelError, match="meta ran out of memory"):
            run_on(card, allocate, torch.zeros(1, device=home))
    with pytest.raises(ModelError, match="meta ran out of memory"), room_on(card):
        allocate("weights")


def test_the_product_runs_on_a_pretend_accelerator():
    command = [sys.executable, "-m", "pytest", "-q", str(Path(__file__).with_name("on_pretend_device.py"))]
    environment = os.environ | {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
