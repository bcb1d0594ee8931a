"""What the renderer promises about shapes, edge cases and repeatability."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import Tensor
from torch.testing import assert_close

from tests.render.scenes import gradients, random_cameras, random_splats, stacked, with_gradients
from unposed3d.geometry import Cameras, Splats, colors_to_sh, intrinsic_matrix
from unposed3d.render import composite, project, projection, render

examples = settings(max_examples=20, deadline=None, derandomize=True, database=None)
seeds, sides = st.integers(0, 2**31), st.integers(1, 70)


def test_one_splat_lands_on_its_pixel() -> None:
    splat = Splats(
        means=torch.tensor([[0.2, -0.1, 2.0]]),
        wxyz=torch.tensor([[1.0, 0, 0, 0]]),
        scales=torch.full((1, 3), 0.01),
        opacities=torch.ones(1),
        sh=colors_to_sh(torch.tensor([[1.0, 0.5, 0.0]])),
    )
    intrinsics = intrinsic_matrix(torch.tensor([20.0, 40.0]), torch.tensor([4.5, 5.5]))
    image = stacked(render(splat, Cameras(torch.eye(4), intrinsics, 10, 8)))
    assert_close(image[:, 3, 6], torch.tensor([0.99, 0.495, 0.0, 0.99, 2.0]))
    assert not image[:, 0, 0].any()


@pytest.mark.parametrize("degree", [0, 2])
def test_batches_match_single_views(degree: int) -> None:
    splats, cameras = random_splats(2, 60, degree=degree), random_cameras(2, 3)
    paired, shared = stacked(render(splats, cameras)), stacked(render(splats[0], cameras))
    assert paired.shape == shared.shape == (2, 3, 5, cameras.height, cameras.width)
    for car, view in [(0, 0), (0, 2), (1, 1)]:
        assert_close(paired[car, view], stacked(render(splats[car], cameras[car][view])), atol=1e-4, rtol=0)
        assert_close(shared[car, view], stacked(render(splats[0], cameras[car][view])), atol=1e-4, rtol=0)


def test_batched_gradients_match_single_views() -> None:
    splats, cameras, inputs = with_gradients(random_splats(2, 60, degree=1), random_cameras(2, 2))
    singles = [stacked(render(splats[car], cameras[car][view])) for car in range(2) for view in range(2)]
    expected = gradients(torch.stack(singles).unflatten(0, (2, 2)), inputs)
    assert_close(gradients(stacked(render(splats, cameras)), inputs), expected, atol=1e-2, rtol=1e-3)


def test_thread_count_changes_nothing(monkeypatch: pytest.MonkeyPatch) -> None:
    def run(threads: int) -> list[Tensor]:
        torch.set_num_threads(threads)
        tracked_splats, tracked_cameras, inputs = with_gradients(splats, cameras)
        image = stacked(render(tracked_splats, tracked_cameras))
        return [image, *gradients(image, inputs).values()]

    monkeypatch.setattr("unposed3d.render.cpu.bridge.FEW_SPLATS", 0)
    splats, cameras = random_splats(600), random_cameras(2, width=20, height=100)
    assert_close(run(1), run(3), atol=0, rtol=0)


def test_large_clouds_are_projected_in_pieces_to_the_same_effect(monkeypatch: pytest.MonkeyPatch) -> None:
    def run() -> list[Tensor]:
        image = stacked(render(splats, cameras))
        return [image, *gradients(image, inputs).values()]

    splats, cameras, inputs = with_gradients(random_splats(2, 50, degree=2), random_cameras(2, 2))
    whole = run()
    monkeypatch.setattr(projection, "PIECE", 16)
    assert_close(run(), whole, atol=1e-2, rtol=1e-3)


def test_no_splats_give_the_background() -> None:
    splats, cameras, inputs = with_gradients(random_splats(0), random_cameras(2))
    rendering = render(splats, cameras, 0.25)
    assert (rendering.color == 0.25).all()
    assert not rendering.alpha.any()
    assert not rendering.depth.any()
    assert not any(gradient.any() for gradient in gradients(stacked(rendering), inputs).values())


def test_no_cameras_give_no_images() -> None:
    assert render(random_splats(5), random_cameras(0, width=7, height=6)).color.shape == (0, 3, 6, 7)


def test_splats_behind_the_camera_are_not_drawn() -> None:
    splats, camera = random_splats(50, degree=1), random_cameras()
    means = splats.means + 2 * camera.position
    means[0] = camera.position
    splats, camera, inputs = with_gradients(replace(splats, means=means), camera)
    image = stacked(render(splats, camera))
    assert not image.any()
    assert not any(gradient.any() for gradient in gradients(image, inputs).values())


@pytest.mark.parametrize("value", [torch.nan, torch.inf, 1e30])
@pytest.mark.parametrize("attribute", ["means", "scales"])
def test_a_broken_splat_is_left_out(attribute: str, value: float) -> None:
    splats, camera = random_splats(40), random_cameras()
    getattr(splats, attribute)[-1] = value
    assert_close(stacked(render(splats, camera)), stacked(render(splats[:-1], camera)), atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(3,), (2, 3, 1, 1), (3, 38, 45)])
def test_background_shows_through(shape: tuple[int, ...]) -> None:
    splats, cameras, background = random_splats(40), random_cameras(2), torch.rand(shape)
    black, behind = render(splats, cameras), background.view(3, 1, 1) if len(shape) == 1 else background
    assert_close(render(splats, cameras, background).color, black.color + (1 - black.alpha[:, None]) * behind)


def test_colors_can_be_fitted_on_fixed_geometry() -> None:
    splats, cameras = random_splats(80), random_cameras(2)
    colors = {"colors": torch.rand(80, 3, requires_grad=True)}
    fitted = composite(replace(project(splats, cameras), **colors), 1.0).color
    tracked_splats, tracked_cameras, _ = with_gradients(splats, cameras)
    whole = render(replace(tracked_splats, sh=colors_to_sh(colors["colors"])), tracked_cameras, 1.0).color
    assert_close(fitted, whole)
    assert_close(gradients(fitted, colors), gradients(whole, colors))


def test_computes_in_float32() -> None:
    splats, cameras = random_splats(40, degree=1).map(Tensor.bfloat16), random_cameras(2)
    expected = stacked(render(splats.map(Tensor.double), cameras))
    with torch.autocast("cpu", torch.bfloat16):
        actual = render(splats, cameras)
    assert expected.dtype == actual.color.dtype == torch.float32
    assert torch.equal(stacked(actual), expected)


def test_refuses_what_it_cannot_draw() -> None:
    with pytest.raises(ValueError, match="batch shape"):
        render(random_splats(2, 5), random_cameras(3, 1))
    with pytest.raises(ValueError, match="degree"):
        render(random_splats(5, degree=4), random_cameras())
    with pytest.raises(ValueError, match="pixels"):
        render(random_splats(5), random_cameras(width=0))
    few, many = (project(random_splats(count), random_cameras()) for count in (5, 9))
    with pytest.raises(ValueError, match="sorted"):
        composite(replace(few, order=many.order))


@examples
@given(seeds, sides, sides)
def test_images_stay_within_the_splats_range(seed: int, width: int, height: int) -> None:
    torch.manual_seed(seed)
    splats, camera = random_splats(50, max_opacity=1.0), random_cameras(width=width, height=height)
    rendering = render(replace(splats, sh=colors_to_sh(torch.ones(50, 3))), camera)
    assert ((rendering.alpha >= 0) & (rendering.alpha <= 1)).all()
    assert_close(rendering.color, rendering.alpha.expand(3, -1, -1))
    drawn, (_, depths) = rendering.depth[rendering.alpha > 0], camera.project(splats.means)
    assert ((drawn > depths.min() - 1e-3) & (drawn < depths.max() + 1e-3)).all()


@examples
@given(seeds, st.integers(-2, 4))
def test_order_and_units_do_not_matter(seed: int, power: int) -> None:
    torch.manual_seed(seed)
    splats, camera, factor = random_splats(50), random_cameras(), 2.0**power
    expected = render(splats, camera)
    actual = render(splats[torch.randperm(50)].scaled(factor), camera.scaled(factor))
    assert_close((actual.color, actual.depth / factor), (expected.color, expected.depth), atol=1e-4, rtol=1e-4)
