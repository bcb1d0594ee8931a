"""Weights as earlier versions wrote them. The released files come from the repository's history."""

import copy
import json
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import unposed3d
from unposed3d.cli.assets import DEMO_PICTURE
from unposed3d.datasets import read_posed_cars
from unposed3d.evaluation.appearance import Judge
from unposed3d.losses import Lpips
from unposed3d.model.weights import BUNDLED, load_model
from unposed3d.training.config import TrainConfig
from unposed3d.training.loop import Trainer, make_accelerator
from unposed3d.training.painter.objective import PainterInTraining


def as_format_2(name):
    """None for a tensor that format 2 lacks."""
    if name.startswith("painter.") and any(word in name for word in (".blender.", ".modulation.", ".cross.")):
        return None
    if name.startswith("painter.texture.blocks."):
        return name.replace("texture.blocks", "attend").replace(".rest", "")
    return name.replace("painter.norm", "painter.attend.3")


OLD_TENSORS = {old: tensor for name, tensor in load_file(BUNDLED).items() if (old := as_format_2(name))}


@pytest.mark.parametrize("version", [1, 2])
def test_old_weights_load_whole_and_their_new_parts_change_nothing(tmp_path, version):
    with safe_open(BUNDLED, "pt") as stored:
        header = json.loads(stored.metadata()["unposed3d"]) | {"format_version": version}
    tensors = dict(OLD_TENSORS)
    del header["encoder_digest"]
    if version == 1:
        del header["config"]["least_familiarity"], tensors["regressor.unfamiliar"]
    save_file(tensors, tmp_path / "model.safetensors", {"unposed3d": json.dumps(header)})
    model, bundled, size = load_model(tmp_path), load_model(), torch.tensor([4.9, 1.9, 1.7])
    kept = {name: value for name, value in bundled.state_dict().items() if as_format_2(name) in tensors}
    torch.testing.assert_close({name: model.state_dict()[name] for name in kept}, kept)

    blocks, tokens = model.painter.texture, torch.randn(1, 9, 192)
    attended = torch.nn.Sequential(*(block.rest for block in blocks.blocks))(tokens)
    torch.testing.assert_close(blocks(tokens, torch.randn(9, 3), torch.randn(1, 5, 192)), attended)
    assert not model.painter.blender.head(torch.randn(1, 32, 2, 2)).any()
    assert torch.equal(model.regressor.reconsidered(size, torch.zeros(1)), size) == (version == 1)
    assert (model.config.least_familiarity == 0) == (version == 1)


def test_a_painters_checkpoint_from_before_the_blender_resumes(tmp_path):
    module = {name.removeprefix("painter."): value for name, value in OLD_TENSORS.items() if "painter." in name}
    torch.save(
        {"step": 7, "module": module | {"stem.bias": torch.ones(32)}, "optimizers": []}, tmp_path / "checkpoint.pt"
    )
    model = copy.deepcopy(load_model())
    assert Trainer(make_accelerator(), PainterInTraining(model), TrainConfig().painter, tmp_path).step == 7
    assert model.painter.stem.bias.eq(1).all()


def test_the_released_weights_keep_their_score(shared_data, tmp_path):
    command = ["git", "show", "5797f35:src/unposed3d/model/model.safetensors"]
    shown = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True)
    if shown.returncode:
        pytest.skip("needs the repository's history")
    (tmp_path / "model.safetensors").write_bytes(shown.stdout)
    car = read_posed_cars(shared_data / "turntable/train")[0]
    frame = car.frames[2]
    vehicle = unposed3d.reconstruct([frame.photo], masks=[frame.mask], length=float(car.size[0]), model=tmp_path)
    score = Judge(car.frames[1:10:4], Lpips()).score(vehicle.splats, range(3))["lpips"]
    assert score < 0.142 + 0.005  # what version 0.2 itself scores


def test_another_encoder_is_refused(tmp_path):
    model = copy.deepcopy(load_model())
    assert model.encoder_digest
    model.encoder_digest = "0" * 16
    model.save(tmp_path / "model.safetensors")
    with pytest.raises(unposed3d.ModelError, match="not the encoder"):
        unposed3d.reconstruct(DEMO_PICTURE, model=tmp_path)
