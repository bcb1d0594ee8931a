import math
from dataclasses import astuple

import pytest
import roma
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.specimens import needles
from tests.toys import camera_at
from unposed3d.geometry.transform import Similarity
from unposed3d.render import render

seeds = st.integers(0, 1000)


def any_similarity(seed):
    torch.manual_seed(seed)
    return Similarity(roma.random_rotmat(), torch.randn(3), math.exp(torch.randn(()) / 2))


@given(seeds, st.integers(0, 3))
def test_a_camera_that_moves_with_a_cloud_sees_no_change(seed, degree):
    splats, camera, transform = needles(60, degree).splats, camera_at(seed, width=64, height=40), any_similarity(seed)
    moved = render(transform.splats(splats), transform.cameras(camera)).color
    assert (moved - render(splats, camera).color).abs().mean() < 1e-4


@given(seeds)
def test_transforms_compose_and_invert(seed):
    splats, first, second = needles(5).splats, any_similarity(seed), any_similarity(seed + 1)
    both, in_turn = (second @ first).splats(splats), second.splats(first.splats(splats))
    for name in ("means", "scales", "sh"):
        torch.testing.assert_close(getattr(both, name), getattr(in_turn, name), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close((both.wxyz * in_turn.wxyz).sum(1).abs(), torch.ones(5))
    torch.testing.assert_close(astuple((first.inverse() @ first).splats(splats)), astuple(splats), atol=1e-4, rtol=0)


def test_axes_and_turns_are_right_handed():
    point = torch.tensor([1.0, 2, 3])
    assert Similarity.to_axes("-y", "-z", "x").points(point).tolist() == [-2, -3, 1]
    assert Similarity.turn("z", math.pi / 2).points(point).tolist() == pytest.approx([-2, 1, 3], abs=1e-6)


def test_a_mirror_is_refused():
    with pytest.raises(ValueError, match="mirror"):
        Similarity.to_axes("x", "z", "y")
