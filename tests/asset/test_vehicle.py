import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.toys import toy_vehicle
from unposed3d import InputError, Vehicle
from unposed3d.asset import Category
from unposed3d.runtime.notices import Notice, NoticeKind


@pytest.fixture(scope="module")
def vehicle():
    return toy_vehicle()


@pytest.fixture
def saved(vehicle, tmp_path):
    vehicle.save(tmp_path / "car")
    return tmp_path / "car"


def test_a_saved_vehicle_loads_whole(vehicle, saved):
    loaded = Vehicle.load(saved)
    for name in ("length", "width", "height", "warnings", "model"):
        assert getattr(loaded, name) == getattr(vehicle, name)
    for name in ("means", "wxyz", "scales", "opacities", "sh"):
        torch.testing.assert_close(getattr(loaded.splats, name), getattr(vehicle.splats, name))
    assert loaded.cameras[0].photo == vehicle.cameras[0].photo
    assert (loaded.cameras[0].world_to_camera == vehicle.cameras[0].world_to_camera).all()
    assert torch.equal(loaded.body.shape.vector, vehicle.body.shape.vector)
    assert torch.equal(loaded.body.parts, vehicle.body.parts)


def test_kinds_of_warnings_and_what_the_log_knew_are_kept(vehicle, tmp_path):
    cameras, shift = (replace(vehicle.cameras[0], left_out="a sliver"),), np.eye(4, dtype=np.float32)
    shift[0, 3] = 0.25
    warnings = (Notice("dim", NoticeKind.DARK), "plain")
    car = replace(vehicle, warnings=warnings, cameras=cameras, category=Category.VAN, to_label=shift).with_length(4)
    car.save(tmp_path / "van")
    for copy in (Vehicle.load(tmp_path / "van"), pickle.loads(pickle.dumps(car))):  # as a cluster sends it
        assert [(warning, warning.kind) for warning in copy.warnings] == [("dim", "dark"), ("plain", "other")]
        assert (copy.category, copy.cameras[0].left_out, copy.to_label[0, 3]) == ("van", "a sliver", 0.25)


def test_an_asset_from_before_kinds_and_categories_opens(saved):
    record = json.loads((saved / "vehicle.json").read_text())
    del record["warning_kinds"], record["category"], record["to_label"], record["cameras"][0]["left_out"]
    (saved / "vehicle.json").write_text(json.dumps(record))
    old = Vehicle.load(saved)
    assert (old.warnings, old.warnings[0].kind, old.category, old.to_label) == (("a warning",), "other", "car", None)


def test_a_directory_is_replaced_only_on_request(vehicle, saved):
    with pytest.raises(InputError, match="exists"):
        vehicle.with_length(3).save(saved)
    assert Vehicle.load(saved).length == vehicle.length
    vehicle.with_length(3).save(saved, overwrite=True)
    assert Vehicle.load(saved).length == 3


@settings(max_examples=5)
@given(st.floats(2, 8))
def test_scaling_keeps_the_car_in_place_in_its_photo(vehicle, length):
    scaled = vehicle.with_length(length)
    before, after = (car.cameras[0].camera.project(car.splats.means[::500])[0] for car in (vehicle, scaled))
    torch.testing.assert_close(before, after, atol=0.01, rtol=0)
    torch.testing.assert_close(scaled.body.shape.size, torch.tensor([length, scaled.width, scaled.height]))


@pytest.mark.parametrize("name", ["vehicle.json", "vehicle.ply", "body.safetensors"])
def test_a_cut_off_file_is_an_input_error(saved, name):
    (saved / name).write_bytes((saved / name).read_bytes()[:300])
    with pytest.raises(InputError):
        Vehicle.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    (saved / "vehicle.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="upgrade"):
        Vehicle.load(saved)
