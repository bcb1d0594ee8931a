from dataclasses import replace

import pytest
import torch

from tests.toys import blotches, camera_at, photograph
from unposed3d.body import Surface, template, to_splats
from unposed3d.body.space import piece_modes
from unposed3d.geometry.cameras import azimuth_error
from unposed3d.reconstruction.appearance.evidence import fuse, stack, unproject
from unposed3d.reconstruction.appearance.exposure import exposure_gains
from unposed3d.reconstruction.shape.camera_corrections import CORRECTIONS, corrected, sensitivity
from unposed3d.reconstruction.shape.posed_fit import fit_posed_views
from unposed3d.reconstruction.shape.solver import FitLevel, Fitter, Prior

SHAPE = template().stretched(torch.tensor([0.92, 1.0, 1.12]))


@pytest.fixture(scope="module")
def surface():
    return Surface.of(SHAPE)


@pytest.fixture(scope="module")
def views(surface):
    splats = to_splats(surface, blotches())
    return [photograph(splats, camera_at(azimuth)) for azimuth in (10, 50, 90, 140, 185, 300)]


def test_sensitivities_match_autograd():
    torch.manual_seed(0)
    camera, points, directions = camera_at(33), torch.randn(5, 3), torch.randn(5, 2)

    def along_directions(correction, moved):
        return (corrected(camera, correction).project(moved)[0] * directions).sum(-1)

    by_camera, by_point = torch.autograd.functional.jacobian(along_directions, (torch.zeros(CORRECTIONS), points))
    ours = sensitivity(camera, points, directions)
    torch.testing.assert_close(ours.to_camera, by_camera, atol=1e-2, rtol=1e-3)
    torch.testing.assert_close(ours.to_point, by_point.sum(1), atol=1e-2, rtol=1e-3)


def test_a_survey_recovers_the_shape_from_a_wrong_size(views):
    fitted = fit_posed_views(views, template().size)
    torch.testing.assert_close(fitted.size, SHAPE.size, atol=0.04, rtol=0)
    torch.testing.assert_close(fitted.hubs, SHAPE.hubs, atol=0.04, rtol=0)


def test_disturbed_cameras_are_put_back(views):
    error = torch.tensor([0.02, 0.07, -0.02, 0.08, -0.05, 0.03, 0])
    fitter = Fitter([replace(view, camera=corrected(view.camera, error)) for view in views])
    assert fitter.misfits(SHAPE).min() > 0.03
    doubt = torch.tensor([0.1] * 6 + [0]).expand(len(views), -1)
    fitter.fit(SHAPE, Prior(piece_modes(1e-4), doubt), [FitLevel(4, 0.06), FitLevel(5, 0.015, 0.02)])
    assert fitter.misfits(SHAPE).max() < 0.012
    assert max(azimuth_error(a.camera, b.camera) for a, b in zip(fitter.views, views, strict=True)) < 0.6


def test_unprojecting_recovers_the_texture_where_it_was_seen(surface, views):
    side = unproject(surface, views[2])
    assert side.quality[0, 0, 70, 224] > 0.8
    assert side.quality[1, 0, 20:, 100:350].max() == 0

    seen = fuse(stack([unproject(surface, view) for view in views]))
    good = (seen.quality > 0.6).expand_as(seen.colors)
    assert good.float().mean() > 0.3
    assert (seen.colors - blotches())[good].abs().mean() < 0.05


def test_exposure_differences_are_found(surface, views):
    darker = replace(views[1], image=views[1].image * 0.6)
    gains = exposure_gains(stack([unproject(surface, view) for view in (views[0], darker, views[2])]))
    torch.testing.assert_close(gains[[0, 2]], torch.ones(2, 3), atol=0.03, rtol=0)
    torch.testing.assert_close(gains[1] * 0.6, torch.ones(3), atol=0.08, rtol=0)
