from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from tests.toys import camera_at, toy_vehicle
from unposed3d import InputError, Vehicle
from unposed3d.geometry import rigid_matrix
from unposed3d.render import render
from unposed3d.scene.harmonizing import Backdrop, harmonize
from unposed3d.scene.harmonizing.tokens import surface_normals


@pytest.fixture(scope="module")
def car():
    return toy_vehicle()


def grey(azimuth=60, visible=None):
    return Backdrop(torch.full((3, 180, 320), 0.3), camera_at(azimuth, distance=9, width=320, height=180), visible)


def halved(picture):
    return ImageEnhance.Brightness(picture).enhance(0.5)


def difference(vehicle, colors):
    return float((vehicle.splats.colors - colors).abs().mean())


@settings(max_examples=5)
@given(st.tuples(*[st.floats(0.35, 1.2)] * 3), st.floats(0, 360))
def test_an_even_change_reaches_every_side_with_detail_kept(car, gains, azimuth):
    lit = harmonize(car, [grey(azimuth)], lambda picture: np.asarray(picture) / 255 * gains)
    assert difference(lit, car.splats.colors * torch.tensor(gains)) < 0.015


def test_only_colours_change_and_the_asset_saves(car, tmp_path):
    lit = harmonize(car, [grey()], halved)
    for name in ("means", "wxyz", "scales", "opacities"):
        assert torch.equal(getattr(lit.splats, name), getattr(car.splats, name))
    assert lit.splats.sh_degree == 0
    assert not lit.splats.sh.requires_grad
    lit.save(tmp_path / "car")
    assert difference(Vehicle.load(tmp_path / "car"), lit.splats.colors) < 1e-5


def test_the_composite_follows_an_uneven_teacher(car):
    def lit_from_the_left(picture, mask):
        columns = np.asarray(mask).any(0).nonzero()[0]
        gains = np.interp(np.arange(picture.width), columns[[0, -1]], [1.2, 0.4])
        return np.asarray(picture) / 255 * gains[:, None]

    backdrop = grey(90)
    before, after = (
        render(each.splats, backdrop.camera) for each in (car, harmonize(car, [backdrop], lit_from_the_left))
    )
    mask = Image.fromarray((255 * before.alpha).byte().numpy())
    picture = Image.fromarray((255 * before.color).byte().permute(1, 2, 0).numpy())
    wanted = torch.from_numpy(lit_from_the_left(picture, mask)).permute(2, 0, 1)
    inside = before.alpha > 0.99
    assert (after.color - wanted)[:, inside].abs().mean() < 0.15 * (before.color - wanted)[:, inside].abs().mean()


def test_each_side_learns_from_the_view_that_shows_it(car):
    def like_the_scene(picture):
        return ImageEnhance.Brightness(picture).enhance(picture.getpixel((0, 0))[0] / 255)

    views = [replace(grey(side), image=torch.full((3, 180, 320), level)) for side, level in ((90, 0.9), (-90, 0.4))]
    gains = harmonize(car, views, like_the_scene).splats.colors.sum(1) / car.splats.colors.sum(1)
    leftwards = surface_normals(car)[:, 1]
    assert gains[leftwards > 0.9].median() == pytest.approx(0.9, abs=0.05)
    assert gains[leftwards < -0.9].median() == pytest.approx(0.4, abs=0.05)


def test_it_repeats_exactly_whatever_the_random_state_and_leaves_that_alone(car):
    first = harmonize(car, [grey()])
    torch.rand(3)
    state = torch.get_rng_state()
    with torch.no_grad():
        assert torch.equal(harmonize(car, [grey()]).splats.sh, first.splats.sh)
    assert torch.equal(torch.get_rng_state(), state)


def test_it_works_in_inference_mode(car):
    with torch.inference_mode():
        made_here = car.with_length(car.length)
        assert difference(harmonize(made_here, [grey()], halved), car.splats.colors / 2) < 0.015


def test_splats_without_a_body_are_harmonized(car):
    assert difference(harmonize(replace(car, body=None), [grey()], halved), car.splats.colors / 2) < 0.015


def test_what_hides_the_car_is_not_learned_from(car):
    visible = torch.ones(180, 320)
    visible[:, 160:] = 0

    def only_the_car(picture, mask):
        assert np.asarray(mask)[:, -picture.width // 3 :].max() == 0
        return Image.composite(halved(picture), Image.new("RGB", picture.size, "red"), mask)

    assert difference(harmonize(car, [grey(90, visible)], only_the_car), car.splats.colors / 2) < 0.025


def test_a_car_that_never_shows_is_returned_as_it_is(car):
    camera = grey().camera
    about_face = rigid_matrix(torch.diag(torch.tensor([-1.0, 1, -1])), torch.zeros(3)) @ camera.world_to_camera
    behind = replace(grey(), camera=replace(camera, world_to_camera=about_face))
    for backdrops in ([], [behind], [grey(visible=torch.zeros(180, 320))]):
        assert harmonize(car, backdrops, halved) is car


def test_a_long_track_costs_four_questions(car):
    asked = []
    lit = harmonize(car, [grey(azimuth) for azimuth in range(50)], lambda picture: asked.append(1) or picture)
    assert len(asked) == 4
    assert difference(lit, car.splats.colors) < 1e-6


@pytest.mark.parametrize(
    "teacher",
    [
        lambda picture: halved(picture).resize((512, 512)).convert("RGBA"),
        lambda picture: np.asarray(halved(picture)),
        lambda picture: torch.tensor(np.asarray(picture)).permute(2, 0, 1) / 510,
    ],
)
def test_a_teacher_may_answer_in_any_usual_form(car, teacher):
    assert difference(harmonize(car, [grey()], teacher), car.splats.colors / 2) < 0.02


@pytest.mark.parametrize("answer", [None, np.zeros((4, 4)), np.full((4, 4, 3), np.nan), np.full((4, 4, 3), 128.0)])
def test_an_answer_that_is_no_picture_is_refused(car, answer):
    with pytest.raises(InputError, match="teacher"):
        harmonize(car, [grey()], lambda picture: answer)


@pytest.mark.parametrize(
    "change",
    [{"image": torch.zeros(180, 320, 3)}, {"image": torch.zeros(3, 180, 320).byte()}, {"visible": torch.ones(9, 9)}],
)
def test_a_backdrop_must_fit_its_camera(change):
    with pytest.raises(InputError, match="backdrop"):
        replace(grey(), **change)
