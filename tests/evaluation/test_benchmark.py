import json

import pytest
import torch

from tests.toys import toy_vehicle, write_posed_car
from unposed3d import InputError
from unposed3d.cli import main
from unposed3d.datasets import read_posed_cars
from unposed3d.evaluation.appearance import Judge
from unposed3d.evaluation.surfaces import compare_surfaces
from unposed3d.evaluation.turntable import input_frames
from unposed3d.losses import Lpips


def test_inputs_follow_the_protocol():
    assert input_frames(1, rank=7, frames=16) == [5]
    assert input_frames(4, rank=7, frames=16) == [2, 6, 10, 14]
    assert input_frames(8, rank=7, frames=16) == list(range(0, 16, 2))


def test_the_true_car_scores_better_than_a_slightly_larger_one(tmp_path):
    vehicle = toy_vehicle()
    write_posed_car(tmp_path / "car", vehicle.splats, [vehicle.length, vehicle.width, vehicle.height], 1)
    judge = Judge(read_posed_cars(tmp_path)[0].frames, Lpips())
    true, larger = (judge.score(vehicle.splats.scaled(factor), [0]) for factor in (1, 1.05))
    assert true["iou"] > 0.97 > 0.92 > larger["iou"]
    assert true["psnr"] > larger["psnr"] + 5
    assert true["lpips"] < larger["lpips"]


def test_surface_figures_measure_metres():
    vehicle = toy_vehicle()
    assert compare_surfaces(vehicle, vehicle.body.shape) == {"chamfer": 0, "f_score": 1}
    far = compare_surfaces(vehicle, vehicle.body.shape.stretched(torch.tensor([1.2, 1.2, 1.2])))
    assert far["f_score"] < 0.5
    assert 0.08 < far["chamfer"] < 0.25


def test_evaluate_scores_any_posed_data_set(tmp_path, capsys, vehicle):
    write_posed_car(tmp_path / "cars/demo", vehicle.splats, [vehicle.length, vehicle.width, vehicle.height], 5)
    main(["evaluate", str(tmp_path / "cars"), "--photos", "1", "--out", str(tmp_path / "report")])
    assert "LPIPS" in capsys.readouterr().out
    summary = json.loads((tmp_path / "report/scores.json").read_text())["summary"]["1"]
    assert summary["iou"] > 0.88
    assert summary["azimuth"] < 4
    assert (tmp_path / "report/sheet-1.png").exists()


@pytest.mark.parametrize(("text", "cause"), [(None, "no posed cars"), ("{", "can't be read"), ("{}", "frames")])
def test_a_bad_data_set_is_named(tmp_path, text, cause):
    if text:
        (tmp_path / "transforms.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_posed_cars(tmp_path)
