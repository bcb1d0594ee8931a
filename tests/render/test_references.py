"""Images and gradients against renderers that share no code with ours."""

from dataclasses import replace

import pytest
import torch
from gsplat.cuda import _torch_impl as gsplat
from metal_gauss import torch_ref
from torch import Tensor

from tests.render.scenes import gradients, random_cameras, random_splats, stacked, with_gradients
from unposed3d.geometry import Cameras, Splats, intrinsic_matrix
from unposed3d.render import render


def gsplat_render(splats: Splats, camera: Cameras) -> Tensor:
    """[5, H, W] from gsplat's projection and harmonics, blending every splat into every pixel in float64."""
    splats, pose = splats.map(Tensor.double), camera.world_to_camera.double()
    intrinsics = intrinsic_matrix(camera.focal, camera.principal_point).double()
    covariances, _ = gsplat._quat_scale_to_covar_preci(splats.wxyz, splats.scales, compute_preci=False)
    _, (centres,), (depths,), (conics,), _ = gsplat._fully_fused_projection(
        splats.means, covariances, pose[None], intrinsics[None], camera.width, camera.height
    )
    harmonics = gsplat._spherical_harmonics(splats.sh_degree, splats.means - camera.position, splats.sh)
    values = torch.cat([(harmonics + 0.5).clamp_min(0), torch.ones_like(depths)[:, None], depths[:, None]], 1)

    dx = torch.arange(camera.width) + 0.5 - centres[:, 0, None, None]
    dy = torch.arange(camera.height)[:, None] + 0.5 - centres[:, 1, None, None]
    xx, xy, yy = conics.T[..., None, None]
    falloff = torch.exp(-0.5 * (xx * dx**2 + yy * dy**2) - xy * dx * dy)
    alpha = (splats.opacities[:, None, None] * falloff).clamp_max(0.99)
    alpha = (alpha * (alpha >= 1 / 255) * (depths > 0.01)[:, None, None])[depths.argsort()]
    transmittance = (1 - alpha).cumprod(0) / (1 - alpha)
    weights = alpha * transmittance * (transmittance >= 1e-4)
    image = torch.einsum("nhw,nc->chw", weights, values[depths.argsort()])
    return torch.cat([image[:4], image[4:] / image[3].clamp_min(1e-9)]).float()


def assert_same_gradients(ours: Tensor, reference: Tensor, inputs: dict[str, Tensor], tolerance: float) -> None:
    expected = gradients(reference, inputs)
    for name, actual in gradients(ours, inputs).items():
        assert (actual - expected[name]).norm() < tolerance * expected[name].norm(), name


def assert_matches_gsplat(splats: Splats, camera: Cameras) -> None:
    splats, camera, inputs = with_gradients(splats, camera)
    ours, reference = stacked(render(splats, camera)), gsplat_render(splats, camera)
    assert ours[3].max() > 0.25
    torch.testing.assert_close(ours, reference, atol=2e-4, rtol=2e-4)
    assert_same_gradients(ours, reference, inputs, 1e-3)


@pytest.mark.parametrize("degree", range(4))
def test_matches_gsplat(degree: int) -> None:
    assert_matches_gsplat(random_splats(150, degree=degree), random_cameras())


@pytest.mark.parametrize(("width", "height"), [(1, 1), (3, 70), (67, 5), (32, 32), (33, 65)])
def test_odd_image_sizes(width: int, height: int) -> None:
    assert_matches_gsplat(random_splats(150), random_cameras(width=width, height=height))


def test_opaque_pixels_and_capped_alpha() -> None:
    splats = random_splats(200)
    splats = replace(splats, scales=4 * splats.scales, opacities=torch.ones(200))
    assert_matches_gsplat(splats, random_cameras())


def test_flat_splats() -> None:
    splats = random_splats(150)
    assert_matches_gsplat(replace(splats, scales=splats.scales * torch.tensor([2, 1, 1e-3])), random_cameras())


def test_principal_point_outside_the_image() -> None:
    splats, camera = random_splats(150), random_cameras()
    shifted = replace(camera, intrinsics=intrinsic_matrix(camera.focal, torch.tensor([-20.0, 60.0])))
    offset = torch.tensor([3.0, -3.0, 0.0]) @ camera.rotation
    assert_matches_gsplat(replace(splats, means=splats.means + offset), shifted)


def test_camera_inside_the_cloud() -> None:
    splats, camera = random_splats(150, max_opacity=0.5), random_cameras()
    assert_matches_gsplat(replace(splats, means=2 * splats.means + camera.position), camera)


@pytest.mark.parametrize("degree", [0, 3])
def test_matches_metal_gauss(degree: int) -> None:
    splats, camera, inputs = with_gradients(random_splats(150, degree=degree), random_cameras())
    del inputs["intrinsics"]  # metal-gauss reads them as plain numbers
    background = (0.2, 0.5, 1.0)
    ours = stacked(render(splats, camera, torch.tensor(background)))[:4]
    color, alpha, _ = torch_ref.render(
        *vars(splats).values(),
        *(camera.intrinsics, camera.world_to_camera, camera.width, camera.height),
        sh_degree=degree,
        background=background,
    )
    reference = torch.cat([color.permute(2, 0, 1), alpha[None]])
    # metal-gauss culls at 3 sigma and limits perspective about the image's centre, so faint edges differ.
    torch.testing.assert_close(ours, reference, atol=0.01, rtol=0)
    assert_same_gradients(ours, reference, inputs, 1e-2)
