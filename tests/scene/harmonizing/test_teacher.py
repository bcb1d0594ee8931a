import colorsys
import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance
from safetensors.torch import save_file

from tests.toys import camera_at
from unposed3d import reconstruct
from unposed3d.body.parts import Part, repaint
from unposed3d.cli.assets import DEMO_PICTURE
from unposed3d.runtime.errors import ModelError
from unposed3d.scene.harmonizing import Backdrop, harmonize, load_teacher
from unposed3d.scene.harmonizing.residuals import with_colors
from unposed3d.scene.harmonizing.teacher import BUNDLED
from unposed3d.training.teacher.sources import photo_thumbnails

SUN, SHADE = (0.62, 0.6, 0.57), (0.15, 0.16, 0.19)


@pytest.fixture(scope="module")
def studio_car():
    return reconstruct(DEMO_PICTURE, refine=False)


def paint_of(vehicle):
    return vehicle.splats.colors[vehicle.body.parts == Part.PAINT].median(0).values


def painted(vehicle, color):
    is_paint = (vehicle.body.parts == Part.PAINT).float()[None, None]
    colors = repaint(vehicle.splats.colors.T[:, None], is_paint, paint_of(vehicle), torch.tensor(color))
    return with_colors(vehicle, colors[:, 0].T)


def street(road, behind=None):
    image = torch.tensor(road).view(3, 1, 1).repeat(1, 180, 320)
    image[:, :85] = torch.tensor(behind or road).view(3, 1, 1)
    blocks = torch.randn(1, 1, 18, 32, generator=torch.Generator().manual_seed(0))
    variety = (
        torch.nn.functional.interpolate(blocks, (180, 320))[0] * torch.linspace(0.5, -0.3, 180).clamp_min(0.05)[:, None]
    )
    return [Backdrop((image * variety.exp()).clamp(0, 1), camera_at(140, 3, 12, 320, 180))]


def test_a_white_car_is_dimmed_in_shade_and_stays_white(studio_car):
    white = painted(studio_car, (0.9, 0.9, 0.9))
    in_sun, in_shade = (paint_of(harmonize(white, street(road))) for road in (SUN, SHADE))
    assert in_sun.mean() > 0.7
    assert 1.5 * np.mean(SHADE) < in_shade.mean() < 0.8 * in_sun.mean()
    assert all(colorsys.rgb_to_hsv(*paint.tolist())[1] < 0.25 for paint in (in_sun, in_shade))


@pytest.mark.parametrize("backdrops", [street(SUN), street(SHADE), street(SUN, behind=(0.15, 0.4, 0.1))])
def test_a_red_car_stays_red(studio_car, backdrops):
    hue, saturation, _ = colorsys.rgb_to_hsv(
        *paint_of(harmonize(painted(studio_car, (0.7, 0.1, 0.1)), backdrops)).tolist()
    )
    assert min(hue, 1 - hue) < 15 / 360
    assert saturation > 0.6


def test_held_out_photos_are_mended_when_disturbed_and_else_left_nearly_alone(shared_data):
    teacher, errors = load_teacher(), []
    usable = list(filter(photo_thumbnails, sorted((shared_data / "unposed/web").glob("*.webp"))[:500]))
    for number, path in enumerate(usable[1::10]):
        photo, mask = Image.open(path).convert("RGB"), Image.open(path.with_suffix(".mask.png")).convert("L")
        wrong = Image.composite(ImageEnhance.Brightness(photo).enhance((0.55, 1.6)[number % 2]), photo, mask)
        versions = (wrong, teacher(wrong, mask=mask), teacher(photo, mask=mask))
        changes = [np.abs(np.asarray(version, float) - photo) for version in versions]
        assert not changes[1][np.asarray(mask) == 0].any()
        errors.append([change[np.asarray(mask) > 127].mean() for change in changes])
    disturbed, mended, left_alone = np.mean(errors, 0)
    assert mended < 0.6 * disturbed
    assert left_alone < 0.2 * disturbed


@pytest.mark.parametrize("box", [(0, 0, 0, 0), (3, 3, 4, 4), (0, 0, 40, 30)])
def test_any_mask_gets_a_picture(box):
    picture, mask = Image.new("RGB", (40, 30), "grey"), Image.new("L", (40, 30))
    mask.paste(255, box)
    assert np.asarray(load_teacher()(picture, mask=mask)).min() > 10


def test_the_weights_are_small():
    assert BUNDLED.stat().st_size < 3e6


def test_other_files_and_newer_weights_are_refused(tmp_path):
    save_file({}, tmp_path / "newer", {"unposed3d.teacher": json.dumps({"format_version": 2})})
    (tmp_path / "cut").write_bytes(BUNDLED.read_bytes()[:5000])
    for name, cause in (("newer", "upgrade"), ("cut", "can't be loaded"), ("missing", "can't be loaded")):
        with pytest.raises(ModelError, match=cause):
            load_teacher(tmp_path / name)
