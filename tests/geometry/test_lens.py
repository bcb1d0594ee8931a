import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from unposed3d.geometry.lens import Distortion, pixels_of, rays_of

LENS = torch.tensor([[500.0, 0, 640], [0, 510, 360], [0, 0, 1]])
DISTORTIONS = [
    Distortion("opencv", (-0.28, 0.07, 0.002, -0.001)),
    Distortion("opencv", (-0.37, 0.2, 0.001, 0.0005, -0.07)),
    Distortion("opencv", (0.6, -0.05, 0.001, 0.002, 0.01, 0.9, 0.1, 0.02)),
    Distortion("fisheye", (0.05, -0.01, 0.004, -0.001)),
]


@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_pixels_match_opencv_and_lead_back_to_their_rays(distortion):
    points = 1.3 * torch.rand(200, 2, generator=torch.Generator().manual_seed(0)) - 0.65
    rays = F.normalize(F.pad(points, (0, 1), value=1), dim=-1)
    project = cv2.fisheye.projectPoints if distortion.model == "fisheye" else cv2.projectPoints
    still, coefficients = np.zeros(3), np.array(distortion.coefficients)
    expected = project(rays[None].double().numpy(), still, still, LENS.double().numpy(), coefficients)[0]
    pixels = pixels_of(rays, LENS, distortion)
    np.testing.assert_allclose(pixels, expected.reshape(-1, 2), atol=0.01)
    torch.testing.assert_close(rays_of(pixels, LENS, distortion), rays, atol=1e-4, rtol=0)


@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_rays_beyond_the_lens_never_fold_back_into_the_image(distortion):
    angles = torch.linspace(0, 3.1, 300)
    radii = distortion.bend(torch.stack([angles.sin(), 0 * angles, angles.cos()], -1)).norm(dim=-1)
    assert radii[angles > 1.5].min() > radii[angles < 0.8].max()


@pytest.mark.parametrize(("model", "values"), [("opencv", [1, 2]), ("barrel", [0] * 4), ("fisheye", [np.nan] * 4)])
def test_a_malformed_distortion_is_refused(model, values):
    with pytest.raises(ValueError, match="distortion"):
        Distortion(model, values)
