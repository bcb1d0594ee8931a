from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from tests.toys import toy_vehicle
from unposed3d import Vehicle
from unposed3d.body import Surface
from unposed3d.body.surface import SHELL
from unposed3d.library import Library
from unposed3d.library.flipping import flipped
from unposed3d.render import render


@pytest.fixture(scope="module")
def vehicle():
    return toy_vehicle()


def test_a_flipped_car_looks_the_same_to_its_cameras(vehicle):
    turned = flipped(vehicle)
    assert torch.equal(turned.splats.means, vehicle.splats.means * torch.tensor([-1, -1, 1]))
    before, after = (render(car.splats, car.cameras[0].camera).color for car in (vehicle, turned))
    assert (before - after).abs().mean() < 1e-4


def test_the_body_and_wheels_turn_with_the_splats(vehicle):
    turned = flipped(vehicle)
    before, after = (Surface.of(car.body.shape) for car in (vehicle, turned))
    for name in ("points", "normals"):  # the grid again runs from nose to tail, facing outwards
        expected = getattr(before, name)[:, SHELL[-1]].flip(1) * torch.tensor([-1, 1, 1])
        torch.testing.assert_close(getattr(after, name)[:, SHELL[-1]], expected, atol=0.01, rtol=0)
    assert turned.body.shape.mirror[0, 0] == -vehicle.body.shape.mirror[0, 0]
    assert turned.wheelbase == pytest.approx(vehicle.wheelbase)
    for own, opposite in zip(turned.wheel_splats, vehicle.wheel_splats[::-1], strict=True):
        assert len(own) > 1000
        assert torch.equal(own, opposite)


def test_flipping_twice_restores_the_asset_and_keeps_other_files(vehicle, tmp_path):
    folder = tmp_path / "car"
    replace(vehicle, preview=Image.new("RGB", (1152, 720), "red")).save(folder)
    (folder / "notes.txt").write_text("mine")
    library, original = Library(tmp_path), Vehicle.load(folder)

    assert library.flip("car").flipped
    preview = np.asarray(Vehicle.load(folder).preview)
    assert (preview[0, 0] == 255).all()  # the views from all round are redrawn
    assert (preview[480:] == (255, 0, 0)).all()

    assert not library.flip("car").flipped
    restored = Vehicle.load(folder)
    assert torch.equal(restored.splats.means, original.splats.means)
    assert (restored.splats.wxyz * original.splats.wxyz).sum(1).abs().min() > 1 - 1e-5
    assert torch.equal(restored.body.shape.vector, original.body.shape.vector)
    assert np.array_equal(restored.cameras[0].world_to_camera, original.cameras[0].world_to_camera)
    assert (folder / "notes.txt").read_text() == "mine"
