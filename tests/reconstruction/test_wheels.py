import pytest
import torch

from tests.toys import camera_at, photograph
from unposed3d.body import Shape, Surface, template, to_splats
from unposed3d.body.rims import find_centre
from unposed3d.body.surface import ATLAS_HEIGHT, ATLAS_WIDTH, WHEELS, wheel_reach
from unposed3d.body.wheels import stock_wheel
from unposed3d.reconstruction.appearance.wheels import paint_wheels

GOLD = stock_wheel() * torch.tensor([1.4, 1.1, 0.4]).view(3, 1, 1)


def red_car(wheel):
    texture = torch.tensor([0.8, 0.1, 0.1]).view(3, 1, 1).repeat(2, 1, ATLAS_HEIGHT, ATLAS_WIDTH)
    texture[WHEELS] = wheel.repeat(1, 2, 1)
    return to_splats(Surface.of(template()), texture)


def faces(shape, view):
    return paint_wheels(shape, [view], stock_light=1.0).unflatten(2, (2, -1)).transpose(1, 2).flatten(0, 1)


@pytest.mark.parametrize(("azimuth", "misfit"), [(90, 0.0), (90, 0.09), (-55, -0.07), (120, 0.05)])
def test_all_four_rims_are_the_photographed_one_centred_in_a_clean_tyre(azimuth, misfit):
    fitted = Shape(template().vector.clone())
    fitted.wheels[:, 0] += misfit
    for face in faces(fitted, photograph(red_car(GOLD), camera_at(azimuth, width=900, height=500))):
        assert find_centre(face).norm() < 0.04
        assert (face - GOLD)[:, wheel_reach() < 0.6].abs().mean() < 0.08
        assert face[:, wheel_reach() > 0.85].std(0).max() < 0.01


@pytest.mark.parametrize(
    ("wheel", "camera"),
    [(GOLD, camera_at(5)), (GOLD, camera_at(90, distance=60)), (torch.full_like(GOLD, 0.03), camera_at(90))],
    ids=["edge on", "tiny", "in deep shade"],
)
def test_an_illegible_wheel_is_the_stock_one(wheel, camera):
    assert all(torch.equal(face, stock_wheel()) for face in faces(template(), photograph(red_car(wheel), camera)))
