from pathlib import Path

import pytest
import torch
from transformers import Dinov2Config, Dinov2Model

from unposed3d.runtime.errors import ModelError
from unposed3d.runtime.hub import load_pretrained
from unposed3d.runtime.precision import autocast, fast_dtype


@pytest.fixture
def saved(tmp_path: Path) -> Dinov2Model:
    model = Dinov2Model(Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1))
    model.save_pretrained(tmp_path)
    return model


def test_a_folder_loads_silently(saved: Dinov2Model, tmp_path: Path, capfd: pytest.CaptureFixture) -> None:
    capfd.readouterr()
    torch.testing.assert_close(load_pretrained(Dinov2Model, tmp_path).state_dict(), saved.state_dict())
    assert capfd.readouterr() == ("", "")


def test_pickled_weights_are_refused(saved: Dinov2Model, tmp_path: Path) -> None:
    (tmp_path / "model.safetensors").unlink()
    torch.save(saved.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(ModelError) as caught:
        load_pretrained(Dinov2Model, tmp_path)
    assert "\n" not in str(caught.value)


@pytest.mark.usefixtures("saved")
def test_missing_weights_are_not_left_random(tmp_path: Path) -> None:
    with pytest.raises(ModelError, match="lacks"):
        load_pretrained(Dinov2Model, tmp_path, num_hidden_layers=2)


@pytest.mark.parametrize("cached", [True, False])
def test_the_network_is_tried_only_after_the_cache(cached: bool) -> None:
    offline_calls = []

    class Stub(Dinov2Config):
        @classmethod
        def from_pretrained(cls, name: str, local_files_only: bool = False) -> str:
            offline_calls.append(local_files_only)
            if local_files_only and not cached:
                raise OSError("not cached")
            return name

    assert load_pretrained(Stub, "maker/model") == "maker/model"
    assert offline_calls == ([True] if cached else [True, False])


def test_offline_advice_names_nothing_that_a_command_may_lack():
    class Offline(Dinov2Config):
        @classmethod
        def from_pretrained(cls, name: str, **options: bool) -> str:
            raise OSError("no connection")

    with pytest.raises(ModelError, match=r"maker/model \(no connection\).*HF_HOME"):
        load_pretrained(Offline, "maker/model")


def test_autocast_computes_in_the_fast_type() -> None:
    with autocast():
        assert (torch.eye(2) @ torch.eye(2)).dtype == fast_dtype()


def test_processors_without_bfloat16_get_float32(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    assert fast_dtype.__wrapped__() == torch.float32
