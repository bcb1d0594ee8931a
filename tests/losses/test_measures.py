import lpips
import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from unposed3d.losses import Lpips, psnr, ssim


@pytest.fixture
def pair():
    torch.manual_seed(0)
    first = torch.nn.functional.interpolate(torch.rand(2, 3, 12, 16), scale_factor=4, mode="bilinear")
    return first, (first + 0.1 * torch.randn_like(first)).clamp(0, 1)


def test_psnr_of_a_constant_error():
    assert psnr(torch.zeros(1, 3, 4, 4), torch.full((1, 3, 4, 4), 0.1)).item() == pytest.approx(20)


def test_ssim_matches_the_textbook_formula(pair):
    a, b = (images.double().numpy() for images in pair)

    def mean(values):
        return gaussian_filter(values, 1.5, radius=5, axes=(2, 3))[..., 5:-5, 5:-5]

    covariance = mean(a * b) - mean(a) * mean(b)
    variances = mean(a * a) - mean(a) ** 2 + mean(b * b) - mean(b) ** 2
    expected = (2 * mean(a) * mean(b) + 1e-4) * (2 * covariance + 9e-4)
    expected /= (mean(a) ** 2 + mean(b) ** 2 + 1e-4) * (variances + 9e-4)
    np.testing.assert_allclose(ssim(*pair), expected.mean((1, 2, 3)), atol=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_lpips_matches_its_authors_package(pair):
    ours, theirs = Lpips(), lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
    for target, source in zip(theirs.net.parameters(), ours.stages.parameters(), strict=True):
        target.data.copy_(source)
    torch.testing.assert_close(ours(*pair), theirs(*pair, normalize=True).flatten(), atol=1e-4, rtol=0)
