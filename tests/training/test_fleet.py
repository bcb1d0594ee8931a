"""`prepare`, then `train` from the bundled weights."""

import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file

import unposed3d
from tests.toys import toy_vehicle, write_posed_car
from unposed3d.cli import main
from unposed3d.cli.assets import DEMO_PICTURE
from unposed3d.datasets import prepare as preparing
from unposed3d.datasets import read_cars
from unposed3d.datasets.prepared import PreparedSet, shard_path
from unposed3d.model.weights import BUNDLED, load_model
from unposed3d.photos.video import write_video
from unposed3d.training.config import TrainConfig
from unposed3d.training.loop import Trainer, make_accelerator
from unposed3d.training.stage2 import Stage2, _sample, inliers
from unposed3d.training.terms import draw_view_count
from unposed3d.training.unposed import UnposedCars


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Three masked cars with no cameras, one bare photo, and two bad files."""
    root, vehicle = tmp_path_factory.mktemp("fleet"), toy_vehicle()
    for number in range(3):
        write_posed_car(root / f"car{number}", vehicle.splats, [4.6, 1.8, 1.5], views=3)
        (root / f"car{number}/transforms.json").unlink()
    shutil.copy(DEMO_PICTURE, root / "demo.jpg")
    (root / "=broken.jpg").write_bytes(DEMO_PICTURE.read_bytes()[:2000])
    Image.new("RGB", (200, 150), "tan").save(root / "car1/wall.png")
    return root


@pytest.fixture(scope="module")
def prepared(fleet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    main(["prepare", str(fleet), "--out", str(folder)])
    return folder


def test_bad_files_are_skipped_and_listed(prepared):
    assert [len(car.frames) for car in PreparedSet(prepared)] == [3, 3, 3, 1]
    with (prepared / "skipped.tsv").open(newline="") as file:
        broken, wall = csv.DictReader(file, dialect="excel-tab")
    assert broken["car"].startswith("'=broken")
    assert "can't read" in broken["reason"]
    assert "no vehicle" in wall["reason"]


def test_prepare_then_train_then_reconstruct(prepared, tmp_path, capsys):
    (tmp_path / "short.toml").write_text("name = 'fleet'\n[tuning]\nbatch = 4")
    main(f"train {prepared} --out {tmp_path}/run --steps 2 --config {tmp_path}/short.toml".split())
    assert "Before" in capsys.readouterr().out
    scores = json.loads((tmp_path / "run/scores.json").read_text())
    assert scores["before"]["network/iou"] > 0.8
    assert scores["before"] != scores["after"]
    main(["reconstruct", str(DEMO_PICTURE), "--out", str(tmp_path / "car"), "--model", str(tmp_path / "run")])
    vehicle = unposed3d.Vehicle.load(tmp_path / "car")
    assert vehicle.model.name == "fleet"
    assert "research" in vehicle.model.terms  # the terms of the weights that it started from carry over
    assert 3.8 < vehicle.length < 5.2


def test_two_processes_train_one_model(prepared, tmp_path):
    (tmp_path / "short.toml").write_text("[tuning]\nbatch = 2\nsteps = 2\n[painter_tuning]\nbatch = 1\nsteps = 2")
    arguments = ["train", str(prepared), "--device", "cpu", "--config", str(tmp_path / "short.toml"), "--out"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = [*launcher, "--nproc-per-node", "2", "-m", "unposed3d", *arguments, str(tmp_path / "two")]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert result.returncode == 0, result.stderr[-2000:]
    assert result.stdout.count("Wrote") == 1
    assert len(list(tmp_path.glob("two/network/events.*"))) == 1  # TensorBoard follows only the newest
    main([*arguments, str(tmp_path / "one")])
    # The first process draws the samples that a lone one does, so only the second's gradients can part the two.
    name = "network.camera_head.mlp.1.weight"
    start, one, two = (
        load_file(path)[name].float() for path in (BUNDLED, *sorted(tmp_path.glob("*/model.safetensors")))
    )
    assert (two - one).norm() > 0.5 * (one - start).norm() > 0


def test_a_killed_prepare_resumes_and_a_changed_photo_is_redone(fleet, tmp_path, monkeypatch):
    source = shutil.copytree(fleet, tmp_path / "source", ignore=shutil.ignore_patterns("*.jpg", "wall.png"))
    write, written = preparing._write_shard, []

    def die_at_the_second(cars, *arguments):
        written.append(cars[0].name)
        if len(written) == 2:
            raise KeyboardInterrupt
        write(cars, *arguments)

    monkeypatch.setattr(preparing, "SHARD_PHOTOS", 3)
    monkeypatch.setattr(preparing, "_write_shard", die_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        preparing.prepare(read_cars(source), tmp_path / "out")
    with pytest.raises(unposed3d.InputError, match="not fully prepared"):
        PreparedSet(tmp_path / "out")
    assert preparing.prepare(read_cars(source), tmp_path / "out", part=(1, 2)) is None
    assert preparing.prepare(read_cars(source), tmp_path / "out", part=(0, 2)) == preparing.Tally(3, 9, 0)
    Image.open(source / "car0/0.png").convert("L").save(source / "car0/0.png")
    preparing.prepare(read_cars(source), tmp_path / "out")
    assert written == ["car0", "car1", "car1", "car2", "car0"]


def test_a_failing_device_skips_no_photo_and_a_damaged_shard_is_made_again(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("UNPOSED3D_DEVICE", "cuda:99")
        with pytest.raises(unposed3d.ModelError, match="no device"):
            preparing.prepare(read_cars(DEMO_PICTURE), tmp_path)
    assert preparing.prepare(read_cars(DEMO_PICTURE), tmp_path) == preparing.Tally(1, 1, 0)
    shard_path(tmp_path, 0).write_bytes(b"")
    assert preparing.prepare(read_cars(DEMO_PICTURE), tmp_path) == preparing.Tally(1, 1, 0)


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "checkpoint.pt").touch()
    with pytest.raises(unposed3d.InputError, match=r"checkpoint\.pt.*delete it"):
        Trainer(make_accelerator(), torch.nn.Linear(32, 32), TrainConfig().tuning, tmp_path)


def test_a_clip_becomes_a_car(tmp_path):
    write_video(tmp_path / "clips/car.mp4", [np.asarray(Image.open(DEMO_PICTURE).reduce(2))] * 2, fps=2)
    assert preparing.prepare(read_cars(tmp_path / "clips"), tmp_path / "out").cars == 1


def test_poses_and_sizes_survive_preparing(tmp_path):
    write_posed_car(tmp_path / "cars/car", toy_vehicle().splats, [4.6, 1.8, 1.5], views=2)
    (source,) = read_cars(tmp_path / "cars")
    preparing.prepare([source], tmp_path / "out")
    (car,) = PreparedSet(tmp_path / "out")
    assert car.posed
    torch.testing.assert_close(car.frames[1].load().camera.world_to_camera, source.frames[1].pose)
    inverted = replace(source.frames[0], pose=source.frames[0].pose.inverse())
    assert preparing.prepare([replace(source, frames=(inverted, source.frames[1]))], tmp_path / "out").skipped == 1


def test_prepare_leaves_other_folders_alone(fleet, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(unposed3d.InputError, match="not empty"):
        preparing.prepare(read_cars(fleet), tmp_path)


def test_the_image_loss_reaches_rotation_translation_and_focal_length(prepared, tmp_path):
    config, model = TrainConfig(), load_model()
    cars = UnposedCars.encoded([PreparedSet(prepared)], model, config, tmp_path)
    network = type(model.network)(model.config)
    network.load_state_dict(model.network.state_dict())
    attempt = Stage2(config, cars, None)._attempt(network, [_sample(cars.draw(2), 2, 0.0)])
    (attempt.drawn - attempt.targets).abs().mean().backward()
    assert (network.camera_head.mlp[-1].bias.grad != 0).all()


@given(st.integers(1, 6), st.integers(1, 4))
def test_a_target_is_never_an_input_unless_it_is_the_only_photo(photos, views):
    crops, scalar = torch.arange(2 * photos), torch.zeros(())
    car = dict.fromkeys(("features", "world_to_camera", "intrinsics"), crops)
    car |= dict.fromkeys(("targets", "first_fov", "focal_known"), crops[:photos])
    *inputs, target = _sample(car | dict.fromkeys(("size", "size_known", "first_points"), scalar), views, 0.5)[
        "features"
    ]
    assert len(inputs) == views
    assert any(crop % photos == target for crop in inputs) == (photos == 1)


def test_the_filter_drops_an_outlier_even_from_a_small_batch():
    losses = torch.tensor([1.0, 1.1, 0.9, 1.05, 0.95, 3.0])
    assert inliers(losses, 3).tolist() == [True] * 5 + [False]
    assert inliers(losses, 0).all()


def test_view_counts_fall_off_exponentially():
    counts = np.bincount([draw_view_count(TrainConfig(view_decay=1.0)) for _ in range(40_000)])[1:]
    np.testing.assert_allclose(counts[1:] / counts[:-1], np.exp(-1), rtol=0.25)
