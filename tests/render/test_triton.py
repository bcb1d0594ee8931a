"""The GPU compositor, without a GPU. Triton can't interpret and compile in one process, so each gets its own."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from unposed3d.render import backends, gpu

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton, which PyTorch brings only on Linux")


def run_apart(module, **environment):
    command = [sys.executable, "-m", f"tests.render.{module}"]
    root = Path(__file__).parents[2]
    result = subprocess.run(command, env=os.environ | environment, cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@needs_triton
def test_interpreted_kernels_match_the_cpus():
    assert "8 scenes agree" in run_apart("interpreted", TRITON_INTERPRET="1", UNPOSED3D_DEVICE="cpu")


@needs_triton
def test_kernels_compile_for_ampere_and_hopper(tmp_path):
    targets = run_apart("compiled", TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path)).split()
    assert targets == ["sm_80"] * 3 + ["sm_90a"] * 3


@needs_triton
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_kernels_match_the_cpus_on_a_real_gpu():
    assert backends.triton_works(torch.device("cuda:0"))


def no_compiler(*_):
    raise RuntimeError("Failed to find C compiler")


def blank_layers(footprints, colors, order):
    return torch.zeros(2, 5, order.height, order.width) * footprints.sum() * colors.sum()


@pytest.mark.parametrize(("blend", "reason"), [(no_compiler, "C compiler"), (blank_layers, "came out wrong")])
def test_a_compositor_that_fails_its_trial_is_not_used(monkeypatch, blend, reason):
    monkeypatch.setattr(gpu, "blend", blend)
    with pytest.warns(UserWarning, match=f"{reason}.*drawing on the CPU"), torch.inference_mode():
        assert not backends.triton_works.__wrapped__(torch.device("cpu"))
