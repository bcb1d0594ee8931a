from dataclasses import replace

import pytest
import torch

from tests.specimens import GREEN_DOOR, RED, red_car
from unposed3d.body.parts import Part
from unposed3d.body.splatting import normals_of
from unposed3d.editing import paint_color, repaint, resize
from unposed3d.geometry import colors_to_sh

CAR = red_car()
X, Y, Z = CAR.splats.means.T
RISE = normals_of(CAR.splats)[:, 2]
PAINTED = CAR.body.parts == Part.PAINT
DOOR = PAINTED & (X.abs() < 0.7) & (Y < -0.8) & (Z > 0.55) & (Z < 0.9)
ROOF = PAINTED & (Z > 1.48)


def in_grey(values, parts=CAR.body.parts):
    colors = torch.where(PAINTED[:, None], torch.as_tensor(values).reshape(-1, 1), CAR.splats.colors)
    return replace(CAR, splats=replace(CAR.splats, sh=colors_to_sh(colors)), body=replace(CAR.body, parts=parts))


def tones(vehicle):
    return vehicle.splats.colors.mean(1)


@pytest.mark.parametrize("size", [None, (4.2, 2.0, 1.8)])
def test_repainting_changes_only_paint(size):
    car = resize(CAR, size) if size else CAR
    blue = repaint(car, "#2040c0")
    assert paint_color(car).tolist() == pytest.approx(RED.tolist(), abs=0.01)
    assert (255 * paint_color(blue)).tolist() == pytest.approx([0x20, 0x40, 0xC0], abs=3)
    colors, parts = blue.splats.colors, car.body.parts
    kept = torch.isin(parts, torch.tensor([Part.GLASS, Part.LAMP, Part.WHEEL])) | (car.splats.colors.amax(1) < 0.1)
    kept |= (car.splats.colors - GREEN_DOOR).norm(dim=1) < 0.01
    assert torch.equal(blue.splats.sh[kept], car.splats.sh[kept])
    assert (colors[:, 2] > colors[:, 0])[~kept].float().mean() > 0.99
    assert torch.equal(blue.splats.means, car.splats.means)


def test_black_turned_white_has_form_and_door_gaps_but_no_scratches():
    streak, gap = (Z - 0.7).abs() < 0.008, (X - 0.4).abs() < 0.008
    white = tones(repaint(in_grey(0.11 - 0.07 * (streak | gap)), "white"))
    plain = white[DOOR & ~streak & ~gap].median()
    assert 0.8 < plain < 0.92
    assert white[DOOR & streak & ~gap].median() > plain - 0.08
    assert white[DOOR & gap].median() < plain - 0.2
    assert white[PAINTED & (Y < -0.8) & (Z > 0.36) & (Z < 0.42)].median() < plain - 0.05


def test_white_turned_black_mirrors_the_sky():
    black = tones(repaint(in_grey(0.9), "black"))
    assert 0.03 < black[DOOR].median() < 0.15 < black[ROOF].median() < 0.4


def test_a_dent_in_a_dark_window_s_label_is_not_painted():
    dent = (CAR.body.parts == Part.GLASS) & ((X + 0.5).abs() < 0.08) & (Z > 1.3)
    black = in_grey(0.1, CAR.body.parts.masked_fill(dent, Part.PAINT))
    assert torch.equal(repaint(black, "white").splats.sh[dent], black.splats.sh[dent])


def test_a_bonnet_taken_for_a_plate_is_painted():
    patch = PAINTED & ((X - 1.5).abs() < 0.15) & (Y.abs() < 0.2) & (RISE > 0.8)
    assert tones(repaint(in_grey(0.1, CAR.body.parts.masked_fill(patch, Part.PLATE)), "white"))[patch].min() > 0.8


@pytest.mark.parametrize("part", [Part.PAINT, Part.GLASS, Part.PLATE])
def test_a_car_labelled_as_one_part_throughout_stays_finite(part):
    assert repaint(in_grey(0.0, torch.full_like(CAR.body.parts, part)), "red").splats.sh.isfinite().all()


def test_hex_needs_no_hash():
    assert torch.equal(repaint(CAR, "2040C0").splats.sh, repaint(CAR, "#2040c0").splats.sh)
