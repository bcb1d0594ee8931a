"""Algebraic laws of cameras, splats and views."""

import math
from dataclasses import astuple
from functools import partial

import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from unposed3d.geometry import Cameras, Splats, colors_to_sh, intrinsic_matrix, orbit
from unposed3d.geometry.images import mask_box, pixel_centres, sample
from unposed3d.geometry.views import View, windowed

assert_close = partial(torch.testing.assert_close, atol=1e-3, rtol=1e-4)

WIDTH, HEIGHT = 32, 24
SEEDED = torch.Generator().manual_seed(0)
POINTS = torch.rand(7, 3, generator=SEEDED) * 2 - 1
IMAGE = torch.rand(3, HEIGHT, WIDTH, generator=SEEDED)
SPLATS = Splats(POINTS, F.normalize(F.pad(POINTS, (1, 0))), POINTS.abs(), POINTS[:, 0].abs(), POINTS[:, None])


def orbiting(azimuth: float, elevation: float, distance: float, focal: float) -> Cameras:
    pose = orbit(torch.tensor(azimuth), torch.tensor(elevation), distance, torch.zeros(3))
    intrinsics = intrinsic_matrix(torch.tensor([focal, 1.1 * focal]), torch.tensor([15.0, 13.0]))
    return Cameras(pose, intrinsics, WIDTH, HEIGHT)


azimuths, elevations, distances = st.floats(-3.1, 3.1), st.floats(-1.4, 1.4), st.floats(3, 30)
cameras = st.builds(orbiting, azimuths, elevations, distances, st.floats(20, 200))
factors = st.floats(0.1, 10)


@given(azimuths, elevations, distances)
def test_an_orbit_stands_where_it_is_told(azimuth: float, elevation: float, distance: float) -> None:
    camera = orbiting(azimuth, elevation, distance, 50)
    assert_close(float(camera.azimuth), azimuth)
    assert_close(float(camera.position.norm()), distance)
    assert_close(float(camera.position[2]), distance * math.sin(elevation))


@given(cameras)
def test_an_orbit_is_rigid_upright_and_faces_its_target(camera: Cameras) -> None:
    assert_close(camera.rotation @ camera.rotation.T, torch.eye(3))
    assert_close(float(camera.rotation.det()), 1.0)
    (target, above), depths = camera.project(torch.tensor([[0.0, 0, 0], [0, 0, 1]]))
    assert_close(target, camera.principal_point)
    assert_close(above[0], target[0])
    assert above[1] < target[1]
    assert (depths > 0).all()


@given(cameras, factors)
def test_scaling_splats_and_cameras_together_changes_only_depth(camera: Cameras, factor: float) -> None:
    pixels, depths = camera.project(SPLATS.means)
    assert_close(camera.scaled(factor).project(SPLATS.scaled(factor).means), (pixels, depths * factor))


@given(cameras, st.integers(1, 200), st.integers(1, 200))
def test_resizing_scales_pixels(camera: Cameras, width: int, height: int) -> None:
    expected = camera.project(POINTS)[0] * torch.tensor([width / WIDTH, height / HEIGHT])
    assert_close(camera.resized(width, height).project(POINTS)[0], expected)


@given(st.lists(cameras, min_size=1, max_size=4))
def test_a_stack_projects_like_its_members(members: list[Cameras]) -> None:
    stack = Cameras.stack(members)
    for index, member in enumerate(members):
        assert_close(stack[index].position, member.position)
        assert_close(stack.project(POINTS)[0][index], member.project(POINTS)[0])


@given(st.integers(0, len(POINTS)))
def test_concatenating_undoes_slicing(cut: int) -> None:
    assert_close(astuple(Splats.concatenate([SPLATS[:cut], SPLATS[cut:]])), astuple(SPLATS))


@given(factors, factors)
def test_scalings_compose(first: float, second: float) -> None:
    assert_close(astuple(SPLATS.scaled(first).scaled(second)), astuple(SPLATS.scaled(first * second)))


def test_colours_survive_harmonics() -> None:
    assert_close(colors_to_sh(SPLATS.colors), SPLATS.sh)


def test_sampling_at_pixel_centres_is_the_identity() -> None:
    assert_close(sample(IMAGE, pixel_centres(WIDTH, HEIGHT)), IMAGE)


@given(cameras)
def test_a_flipped_view_sees_mirrored_points_at_mirrored_pixels(camera: Cameras) -> None:
    flipped = View(IMAGE, IMAGE[0], camera).flipped()
    seen = sample(flipped.image, flipped.camera.project(POINTS * torch.tensor([1, -1, 1]))[0])
    assert_close(seen, sample(IMAGE, camera.project(POINTS)[0]))


@given(cameras, st.integers(0, 12), st.integers(0, 12))
def test_reframing_to_a_window_is_cropping(camera: Cameras, x: int, y: int) -> None:
    mask = torch.zeros(HEIGHT, WIDTH, dtype=torch.bool)
    mask[y : y + 8, x : x + 10] = True
    view = View(IMAGE, mask.float(), camera).reframed(windowed(camera, mask_box(mask), 10, 8))
    assert_close(view.image, IMAGE[:, y : y + 8, x : x + 10])
    assert_close(view.mask, torch.ones(8, 10))
