"""Photos as people really take them. Painting is left out, since it has no say in any of these."""

import functools
import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.toys import camera_at
from unposed3d import CarFinder, InputError, NoVehicleError
from unposed3d.geometry.images import sample
from unposed3d.model.weights import load_model
from unposed3d.photos import Photo, Sighting
from unposed3d.photos.gather import find_cars, gather_observations
from unposed3d.reconstruction.selection import select
from unposed3d.reconstruction.shape.predict import predict
from unposed3d.reconstruction.shape.refine import refine_geometry
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.precision import fast_dtype


@pytest.fixture(scope="module")
def case(shared_data):
    return functools.cache(lambda name: find_cars(gather_observations(shared_data / "cases" / name), CarFinder()))


@torch.no_grad()
def selected(found):
    return select(load_model(None), found, None)


@torch.no_grad()
def fitted(found):
    """The car's size, the kinds of its one photo's warnings, and that photo's shot."""
    model, selection = load_model(None), selected(found)
    coarse = predict(model, selection.shots, selection.encoded)
    shape, (shot,) = refine_geometry(coarse.shape, coarse.shots, model.shape_space.modes, False)
    return shape.size.tolist(), {getattr(warning, "kind", None) for warning in shot.warnings}, shot


@pytest.fixture(scope="module")
def without_exif(case):
    ((known, sighting),) = case("stale-exif.jpg")
    return fitted([(known, replace(sighting, photo=replace(sighting.photo, focal=None)))])


def test_an_engine_bay_is_left_out_of_a_listing(case):
    (camera,) = selected(case("listing")).left_out.values()
    assert camera.photo == "2.jpg"
    assert "engine" in camera.left_out


def test_a_folder_fails_only_when_no_photo_is_left(case):
    with pytest.raises(NoVehicleError, match="no other photo is usable"):
        selected(case("listing")[1:] * 2)


def test_slivers_are_left_out(case):
    assert list(selected(case("slivers")).left_out) == [1, 2]
    assert list(selected(case("slivers")[1:]).left_out) == [1]


@pytest.mark.xfail(fast_dtype() != torch.float32, reason="their sizes differ by barely the limit", strict=False)
def test_two_black_cars_are_refused_by_name(case):
    with pytest.raises(InputError, match=r"2\.jpg: not the same car as in 1\.jpg"):
        selected(case("two-cars"))


def test_a_stale_focal_length_is_ignored(case, without_exif):
    size, kinds, _ = fitted(case("stale-exif.jpg"))
    assert size == pytest.approx(without_exif[0], rel=0.01)
    assert "stale_lens" in kinds - without_exif[1]


def test_a_squashed_photo_is_stretched_back(case, without_exif):
    size, kinds, shot = fitted(case("squashed.jpg"))
    assert size == pytest.approx(without_exif[0], rel=0.07)
    assert "squashed" in kinds - without_exif[1]
    across, down = shot.photo_camera.focal
    assert across / down == pytest.approx(2 / 3, rel=0.12)


def test_a_tilted_photo_gives_an_upright_boxy_car(case):
    size, _, shot = fitted(case("tilted.jpg"))
    assert size == pytest.approx([3.7, 1.69, 1.6], rel=0.15)  # so small a car is judged too large
    assert size[2] / size[0] == pytest.approx(1.6 / 3.7, rel=0.1)
    assert shot.misfit < 0.02


def test_an_open_door_is_no_part_of_the_shape(case):
    size, kinds, _ = fitted(case("open-door.jpg"))
    assert size[2] == pytest.approx(1.46, abs=0.07)
    assert "open_door" in kinds


@given(st.floats(-math.pi / 4, math.pi / 4))
def test_a_rolled_shot_keeps_its_photos_camera_and_its_pixels_where_that_sees_them(angle):
    camera, point = camera_at(30, width=160, height=90), torch.tensor([[0.5, 0.2, 0.9]])
    mask = torch.zeros(90, 160, dtype=torch.bool)
    mask[20:70, 30:140] = True
    gradient = (torch.arange(160) + torch.arange(90)[:, None]).byte().expand(3, -1, -1)
    shot = Shot.of(
        Sighting(Photo("a", gradient), mask, (30, 20, 140, 70)), camera.intrinsics, pose=camera.world_to_camera
    )
    before, after = shot.at_label(), shot.rolled(angle).at_label()
    torch.testing.assert_close(after.photo_camera.intrinsics, camera.intrinsics, atol=1e-3, rtol=0)
    torch.testing.assert_close(after.photo_camera.world_to_camera, camera.world_to_camera, atol=1e-4, rtol=0)
    seen = [sample(each.view.image, each.view.camera.project(point)[0]) for each in (before, after)]
    torch.testing.assert_close(*seen, atol=0.005, rtol=0)
