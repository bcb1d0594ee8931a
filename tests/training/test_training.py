import copy
import json
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

import unposed3d
from tests.toys import blotches, write_posed_car
from unposed3d.body import Surface, template, to_splats
from unposed3d.model.config import PAPER, ModelConfig
from unposed3d.model.weights import load_model
from unposed3d.training import loop
from unposed3d.training.config import Schedule, TrainConfig, load_config
from unposed3d.training.record import claim_run
from unposed3d.training.run import train
from unposed3d.training.size_prior import street_weights
from unposed3d.training.stage1 import Stage1
from unposed3d.training.tuning import tune

BRIEFLY = Schedule(steps=3, batch=1, learning_rate=1e-3, weight_decay=0.1)
SMALL = {"width": 48, "heads": 3, "aggregator_blocks": 1, "geometry_blocks": 1, "texture_blocks": 1}
TINY = TrainConfig(
    ModelConfig(**SMALL, painter_widths=(8, 16, 32, 48), painter_blocks=1),
    network=BRIEFLY,
    painter=BRIEFLY,
    redrawn_takes=1,
    views_per_take=2,
    typical_length=4.0,
    name="tiny",
)
PAPER_LIKE = replace(
    TINY,
    model=replace(PAPER, **SMALL, encoder=TINY.model.encoder, encoder_width=384, free_tokens=32, free_group=4),
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("cars")
    for number in range(3):
        shape = template().stretched(torch.tensor([1 - 0.05 * number, 1, 1]))
        write_posed_car(root / f"car{number}", to_splats(Surface.of(shape), blotches(number)), shape.size.tolist(), 4)
    return root


@pytest.mark.parametrize("config", [TINY, PAPER_LIKE], ids=["surface", "paper"])
def test_a_run_gives_weights_that_reconstruct(data, tmp_path, config):
    weights = train([data], tmp_path / "run", config)
    assert load_file(weights)["network.camera_head.mlp.3.weight"].abs().max() > 0
    assert (tmp_path / "run/network/latest.png").exists()
    assert list((tmp_path / "run/network").glob("events.out.tfevents.*"))

    vehicle = unposed3d.reconstruct([data / "car0/0.png"], masks=[data / "car0/0.mask.png"], model=tmp_path / "run")
    assert vehicle.model.name == "tiny"
    assert (vehicle.body is not None) == config.model.surface
    vehicle.save(tmp_path / "car")
    assert 3 < unposed3d.Vehicle.load(tmp_path / "car").length < 6


def test_tuning_on_a_few_posed_cars_keeps_what_the_regressor_knew(data, tmp_path):
    bundled = load_model()
    small = copy.deepcopy(bundled)  # with a tenth of the examples, to be quick
    small.config = replace(bundled.config, regressor_examples=1300)
    small.regressor.examples = bundled.regressor.examples[::10]
    small.regressor.coefficients = bundled.regressor.coefficients[::10] / 100
    tune([data], tmp_path / "run", replace(TINY, tuning=BRIEFLY, painter_tuning=BRIEFLY), small)
    tuned = load_model(tmp_path / "run").regressor
    assert tuned.coefficients.any(1).all()
    assert torch.equal(tuned.projection, bundled.regressor.projection)


def test_a_killed_run_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    unbroken = load_file(train([data], tmp_path / "unbroken", PAPER_LIKE))
    losses, steps_taken = Stage1.losses, []

    def die_once_at_the_last_step(self, module, batch, progress):
        steps_taken.append(progress)
        if len(steps_taken) == 3:
            raise KeyboardInterrupt
        return losses(self, module, batch, progress)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Stage1, "losses", die_once_at_the_last_step)
    with pytest.raises(KeyboardInterrupt):
        train([data], tmp_path / "broken", PAPER_LIKE)
    torch.testing.assert_close(load_file(train([data], tmp_path / "broken", PAPER_LIKE)), unbroken, atol=0, rtol=0)
    assert len(steps_taken) == 4

    with pytest.raises(unposed3d.InputError, match=r"other data or settings \(seed\)"):
        train([data], tmp_path / "broken", replace(PAPER_LIKE, seed=1))


def test_a_folder_that_is_not_a_run_is_left_alone(data, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(unposed3d.InputError, match="not empty"):
        train([data], tmp_path, TINY)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_run_recorded_without_the_tuning_settings_still_resumes(tmp_path):
    claim_run(tmp_path, TrainConfig(), {"cars": ["a"]})
    record = json.loads((tmp_path / "run.json").read_text())
    for key in ("tuning", "painter_tuning", "stage2", "posed_share", "outlier_sigmas", "typical_length"):
        del record[key]
    del record["model"]["least_familiarity"]
    (tmp_path / "run.json").write_text(json.dumps(record))
    claim_run(tmp_path, TrainConfig(), {"cars": ["a"]})
    with pytest.raises(unposed3d.InputError, match="cars"):
        claim_run(tmp_path, TrainConfig(), {"cars": ["b"]})


def test_street_weights_move_the_typical_length():
    lengths = torch.linspace(3, 6, 400).log()
    assert float((street_weights(lengths, 4.2) * lengths).mean().exp()) == pytest.approx(4.2, abs=0.05)


def test_settings_are_read_as_windows_saves_them(tmp_path):
    (tmp_path / "c.toml").write_bytes(b"\xef\xbb\xbfseed = 4\r\n[network]\r\nsteps = 7\r\nweight_decay = 0\r\n")
    config = load_config("paper", tmp_path / "c.toml")
    assert (config.seed, config.network.steps, config.network.weight_decay, config.model) == (4, 7, 0, PAPER)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[network]\nstep = 1", "network.step"),
        ("seed = 'a'", "seed"),
        ("seed", "c.toml"),
        ("max_views = 0", "max_views"),
        ("view_decay = nan", "view_decay"),
        ("posed_share = 1", "posed_share"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(unposed3d.InputError, match=cause):
        load_config("bundled", tmp_path / "c.toml")
