from dataclasses import replace

import pytest
import torch

from tests.toys import camera_at, toy_vehicle
from unposed3d.asset.contact import MARGIN, contact_shadow, opacity_of, shadow_splats
from unposed3d.render import render


@pytest.fixture(scope="module")
def vehicle():
    return toy_vehicle()


@pytest.mark.parametrize("has_body", [True, False])
def test_the_shadow_is_dark_under_the_car_and_fades_to_nothing(vehicle, has_body):
    shadow = contact_shadow(vehicle if has_body else replace(vehicle, body=None))
    outwards = torch.linspace(0, vehicle.width / 2 + MARGIN, 20)
    values = shadow.at(torch.stack([torch.zeros(20), outwards], -1))
    assert values[0] > 0.9
    assert values[-1] < 0.005
    assert (values.diff() <= 1e-4).all()
    assert 0.35 < shadow.at(torch.tensor([0, vehicle.width / 2])) < 0.65  # half of the sky is open at the sill


def test_the_splats_darken_the_ground_as_the_map_says(vehicle):
    shadow, camera = contact_shadow(vehicle), camera_at(90, elevation=60)
    alpha = render(shadow_splats(vehicle), camera).alpha
    points = shadow.points[::7, ::7].flatten(0, 1)
    x, y = camera.project(torch.nn.functional.pad(points, (0, 1)))[0].long().T
    seen = (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height)
    assert (alpha[y[seen], x[seen]] - opacity_of(shadow.at(points[seen]))).abs().mean() < 0.025
