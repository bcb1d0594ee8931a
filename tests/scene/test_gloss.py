from dataclasses import replace

import pytest
import torch

from tests import specimens
from tests.scene.street import Street
from unposed3d.asset import Body
from unposed3d.body.parts import Part
from unposed3d.geometry import colors_to_sh
from unposed3d.scene import Placement, Scene, insert
from unposed3d.scene.drawing.plates import lettering
from unposed3d.scene.measuring.camera_response import CameraResponse

CAR = specimens.red_car()


def put(frame, *places, gloss=True):
    cars = [Placement(CAR, place, 90) for place in places]
    return insert(Scene([frame]), cars, harmonize=False, gloss=gloss)[0]


def with_plate(car, written=False):
    x, y, z = car.splats.means.T
    plate = (x < -1.5) & (y.abs() < 0.22) & ((z - 0.6).abs() < 0.07)
    grey = 0.8 - 0.7 * (written & (y % 0.08 < 0.03))
    splats = replace(car.splats, sh=colors_to_sh(grey[:, None].where(plate[:, None], car.splats.colors)))
    return replace(car, splats=splats, body=Body(car.body.shape, car.body.parts.masked_fill(plate, Part.PLATE))), plate


def test_the_scene_shows_through_the_windows_but_not_the_doors_or_the_seats():
    frame, bright = Street().frame(), Street().frame()
    behind = put(frame, (7, 0)).instances > 0
    frame.image[:, behind], bright.image[:, behind] = 100, 200
    dark, pale = (insert(Scene([each]), [Placement(CAR, (7, 0), 90)], harmonize=False) for each in (frame, bright))
    dim, lit = dark[0], replace(dark, surroundings=pale.surroundings)[0]  # in one light
    through = (lit.pixels.int() - dim.pixels)[1] / 100
    windows, doors = through[104:112, 285:340], through[125:150, 285:340]
    assert 0.25 < windows.quantile(0.9) < 0.6
    assert windows.min() < 0.1
    assert doors.max() < 0.02
    assert (lit.instances[104:112, 285:340] == 1).all()


def test_a_car_shows_through_the_windows_of_another_and_still_counts_as_hidden():
    frame = Street().frame()
    alone, both, matte = put(frame, (7, 0)), put(frame, (7, 0), (10, 0)), put(frame, (7, 0), (10, 0), gloss=False)
    assert (alone.pixels.int() - both.pixels)[1, 104:112, 285:340].max() > 15
    assert both.cars[1].hidden == pytest.approx(matte.cars[1].hidden, abs=0.01)
    assert (both.instances != matte.instances).sum() < 0.01 * (matte.instances > 0).sum()


def test_a_blank_plate_gets_its_text_the_right_way_round():
    car, plate = with_plate(CAR)
    colors = car.splats.colors * lettering(car, "WWW..I", car.splats.means)
    _, y, z = car.splats.means.T
    ink = [colors[plate & ((y - side * 0.1).abs() < 0.07) & ((z - 0.61).abs() < 0.02)].mean() for side in (1, -1)]
    assert ink[0] < 0.85 * ink[1]
    changed = (colors != car.splats.colors).any(1)
    assert (car.splats.means[changed] - car.splats.means[plate].mean(0)).norm(dim=1).max() < 0.3


def test_a_plate_that_was_kept_stays_as_it_is():
    car, _ = with_plate(CAR, written=True)
    assert (lettering(car, "ABC 123", car.splats.means) == 1).all()


def test_only_a_moving_car_has_a_driver():
    scene = Scene([Street().frame()] * 2)
    parked, moving = (
        insert(scene, [Placement(CAR, **place)], harmonize=False)[0].pixels.int()
        for place in ({"position": (7, 0), "heading": 90}, {"track": [[0, 7, 0], [1, 7, 1]]})
    )
    rows = ((parked - moving).abs().amax(0) > 10).nonzero()[:, 0]
    assert len(rows) > 10
    assert 98 < rows.min() < rows.max() < 118  # in the windows


def test_noise_fades_in_the_dark():
    look, alpha = CameraResponse(noise=(0.02, 0.0), level=0.5), torch.ones(64, 64)
    dark, light = (look.recorded(level * alpha.expand(3, -1, -1), alpha, torch.Generator()) for level in (0.02, 0.9))
    assert light.std() == pytest.approx(0.02, rel=0.05)
    assert dark.std() < 0.005


def test_dark_foliage_does_not_tint_the_cameras_black():
    image = Street().frame().image
    image[:, :30] = torch.tensor([10, 28, 12], dtype=torch.uint8).view(3, 1, 1)
    black = CameraResponse.of([image]).recorded(torch.zeros(3, 4, 4), torch.ones(4, 4), torch.Generator())
    assert (255 * black).mean((1, 2)).tolist() == pytest.approx([10, 10, 10], abs=0.5)
