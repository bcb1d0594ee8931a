import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.toys import blotches, camera_at
from unposed3d.body import Shape, Surface, grid, template, to_splats
from unposed3d.body.cloud import grouped_points
from unposed3d.body.parts import Part, repaint
from unposed3d.body.space import bending_modes, principal_modes
from unposed3d.body.splatting import splat_parts
from unposed3d.body.surface import ATLAS_HEIGHT, ATLAS_WIDTH, SHELL_WIDTH, WHEELS
from unposed3d.body.wheels import STOCK, share_wheels, stock_wheel
from unposed3d.reconstruction.shape.solver import sample_points
from unposed3d.render import render

factors = st.tuples(*[st.floats(0.75, 1.3)] * 3).map(torch.tensor)


@given(factors, st.floats(-1, 2))
@pytest.mark.parametrize("points", [grouped_points, sample_points])
def test_points_are_linear_in_the_shape(points, stretch, share):
    first, second = template(), template().stretched(stretch)
    mixed = Shape(torch.lerp(first.vector, second.vector, share))
    torch.testing.assert_close(points(mixed), torch.lerp(points(first), points(second), share))


@given(factors, st.floats(-1, 1))
def test_size_follows_stretching_and_ignores_moving(stretch, distance):
    torch.testing.assert_close(template().stretched(stretch).advanced(distance).size, template().size * stretch)


def test_the_two_halves_meet():
    y = grid.resample(template().shell, 576, 1792)[..., 1]
    assert y.min() > 0
    assert torch.cat([y[0], y[-1], y[:, 0], y[:, -1]]).max() < 0.01


def test_normals_point_outwards():
    surface = Surface.of(template())
    away = surface.points - torch.tensor([0, 0, 0.6])
    assert (surface.normals * away).sum(-1)[:, :SHELL_WIDTH].min() > 0
    assert surface.normals[..., 1][WHEELS].min() > 0


@settings(max_examples=4)
@given(factors)
def test_splats_are_few_flat_and_stand_on_four_round_wheels(stretch):
    shape = template().stretched(stretch)
    surface = Surface.of(shape)
    splats = to_splats(surface, blotches())
    assert len(splats) <= 150_000
    assert (splats.scales[:, 0] / splats.scales[:, 1]).max() < 3.01

    atlas = torch.full((ATLAS_HEIGHT, ATLAS_WIDTH), Part.PAINT)
    atlas[WHEELS] = Part.WHEEL
    wheels = splats.means[splat_parts(surface, atlas, len(splats)) == Part.WHEEL]
    for hub in grid.both_sides(shape.hubs).flatten(0, 1):
        own = wheels[(wheels[:, :2] * hub[:2] > 0).all(1)]
        assert 0 <= own[:, 2].min() < 0.01
        assert torch.hypot(own[:, 0] - hub[0], own[:, 2] - hub[2]).max() <= hub[2]


@pytest.mark.parametrize(("azimuth", "elevation"), [(90, 0), (30, 30), (0, 89), (0, -89), (120, -25)])
def test_the_body_has_no_holes(azimuth, elevation):
    shape = template()
    splats = to_splats(Surface.of(shape), blotches())
    camera = camera_at(azimuth, elevation, distance=9, width=800, height=800)
    inside = torch.lerp(shape.shell.flatten(0, 1), torch.tensor([0, 0, 0.7]), 0.15)
    x, y = camera.project(grid.both_sides(inside).flatten(0, 1))[0].long().T
    assert render(splats, camera).alpha[y, x].min() > 0.9


def test_a_mirror_that_stands_off_the_door_is_joined_to_it():
    shape = Shape(template().vector.clone())
    shape.mirror[0, 1] += 0.12
    means = to_splats(Surface.of(shape), blotches()).means
    near = means[(means - shape.mirror[0]).norm(dim=1) < 0.3, 1].sort().values
    assert near[0] < shape.mirror[0, 1] - 0.24
    assert near.diff().max() < 0.03


def test_principal_modes_reproduce_the_shapes_covariance():
    torch.manual_seed(0)
    shapes = Shape(template().vector + torch.randn(40, 5) @ bending_modes(template(), 0.1)[:5])
    mean, modes = principal_modes(shapes, 8)
    torch.testing.assert_close(modes.square().sum(0), (shapes.vector - mean.vector).square().mean(0))


def test_unseen_wheels_copy_the_best_one_or_the_stock_one():
    colors, quality = torch.rand(2, 3, ATLAS_HEIGHT, ATLAS_WIDTH), torch.zeros(2, 1, ATLAS_HEIGHT, ATLAS_WIDTH)
    shared, _, sources = share_wheels(colors, quality)
    assert sources.tolist() == [STOCK] * 4
    assert torch.equal(shared[1, :, 64:128, SHELL_WIDTH:], stock_wheel())

    quality[1, :, :64], quality[1, :, 64:] = 0.9, 0.7
    shared, _, sources = share_wheels(colors, quality)
    assert sources.tolist() == [2, 2, 2, 3]
    assert torch.equal(shared[0, :, 64:128, SHELL_WIDTH:], colors[1, :, :64, SHELL_WIDTH:])
    assert torch.equal(shared[..., :SHELL_WIDTH], colors[..., :SHELL_WIDTH])


@given(*[st.tuples(*[st.floats(0, 1)] * 3).map(torch.tensor)] * 2)
def test_repainting_changes_plain_paint_and_nothing_else(old, new):
    result = repaint(old.view(3, 1, 1).expand(3, 1, 2), torch.tensor([[[1.0, 0.0]]]), old, new)
    torch.testing.assert_close(result[:, 0].T, torch.stack([new, old]), atol=2e-3, rtol=0)
