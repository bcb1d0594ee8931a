import pytest
import torch

from tests.toys import blotches, camera_at, photograph
from unposed3d.body import Surface, template, to_splats
from unposed3d.geometry.views import View
from unposed3d.model.weights import load_model
from unposed3d.reconstruction.appearance.paint import paint_splats
from unposed3d.reconstruction.encoding import encode
from unposed3d.reconstruction.shots import Shot
from unposed3d.render import render

SURFACE = Surface.of(template())


def painted(view):
    model = load_model()
    return paint_splats(model, SURFACE.shape, [view], encode(model, [Shot.of_view(view, True)]).features, False, True)


@pytest.fixture(scope="module")
def badge():
    """A grey car from the side, at 3.5 mm a pixel, with stripes 7 mm wide beside a dark bar."""
    camera = camera_at(90, 0, distance=6.5, width=1520, height=600)
    view = photograph(to_splats(SURFACE, torch.full_like(blotches(), 0.6)), camera)
    view.image[:, 330:336, 700:820] = 0.05
    view.image[:, 336:344, 700:820] = 0.35 + 0.5 * (torch.arange(120) // 2 % 2)
    return view


def test_a_sharp_photos_detail_finer_than_a_texel_is_kept(badge):
    drawn = render(painted(badge)[0], badge.camera).color[0, 337:341, 710:810].mean(0)
    stripes = badge.image[0, 338, 710:810]
    assert torch.corrcoef(torch.stack([drawn, stripes]))[0, 1] > 0.5


def test_splats_go_where_the_edges_are(badge):
    splats = painted(badge)[0]
    x, y = badge.camera.project(splats.means[splats.means[:, 1] > 0.7])[0].T
    on_bar, plain = ((((x - 760).abs() < 40) & ((y - row).abs() < 5)).sum() for row in (334, 375))
    assert on_bar > 5 * plain


def test_a_car_with_edges_everywhere_stays_under_the_limit(badge):
    noise = torch.rand(3, 100, 254, generator=torch.Generator().manual_seed(0))
    image = noise.repeat_interleave(6, 1).repeat_interleave(6, 2)[..., :1520]
    splats, parts = painted(View(image, badge.mask, badge.camera))
    assert 250_000 < len(splats) == len(parts) < 300_000
