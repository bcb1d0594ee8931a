import json
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.specimens import RIM_SAG, needles, red_car
from tests.toys import camera_at
from unposed3d import InputError, Vehicle
from unposed3d.body.parts import Part
from unposed3d.body.splatting import normals_of
from unposed3d.editing import edit, repaint, resize, turn_wheels
from unposed3d.render import render

CAR = red_car()
ON_WHEELS = torch.cat(CAR.wheel_splats)


def test_wheels_are_saved_and_older_assets_get_them(tmp_path):
    CAR.save(tmp_path)
    record = json.loads((tmp_path / "vehicle.json").read_text())
    assert (record.pop("wheelbase"), record.pop("track")) == pytest.approx((2.75, 1.57))
    wheels = {wheel["name"]: [*wheel["centre"], wheel["radius"]] for wheel in record.pop("wheels")}
    assert wheels["rear_right"] == pytest.approx([-1.35, -0.785, 0.335, 0.335])
    del record["confidence"]
    (tmp_path / "vehicle.json").write_text(json.dumps(record))
    assert Vehicle.load(tmp_path).wheels == CAR.wheels


def test_a_wheel_holds_its_own_splats_and_no_others():
    assert torch.equal(ON_WHEELS.sort().values, (CAR.body.parts == Part.WHEEL).nonzero()[:, 0])


@given(st.floats(-20, 20), st.floats(-0.7, 0.7))
def test_wheels_turn_rigidly_about_their_centres_and_nothing_else_moves(spin, steer):
    turned = turn_wheels(CAR, spin, steer)
    for wheel, members in zip(CAR.wheels, CAR.wheel_splats, strict=True):
        angle = steer * wheel.steers
        axle = torch.tensor([-math.sin(angle), math.cos(angle), 0])
        before, after = (splats.means[members] - torch.tensor(wheel.centre) for splats in (CAR.splats, turned))
        torch.testing.assert_close(after.norm(dim=1), before.norm(dim=1))
        torch.testing.assert_close(after @ axle, before[:, 1])
        torch.testing.assert_close(normals_of(turned[members]) @ axle, normals_of(CAR.splats[members])[:, 1])
    still = CAR.body.parts != Part.WHEEL
    assert torch.equal(turned.means[still], CAR.splats.means[still])
    assert torch.equal(turned.sh[still], CAR.splats.sh[still])


@pytest.mark.parametrize("angle", [0, 1, math.pi / 2, math.pi, 5])
def test_a_sagging_rim_rolls_forwards_without_wobble(angle):
    turned = turn_wheels(CAR, distance=angle * CAR.wheels[0].radius)
    for wheel, members in zip(CAR.wheels, CAR.wheel_splats, strict=True):
        splats = turned[members]
        rim_centre = torch.tensor(wheel.centre)[::2] - torch.tensor([0, RIM_SAG * wheel.radius])
        places, (red, _, blue) = splats.means[:, ::2] - rim_centre, splats.colors.T
        assert places[blue > 0.44].mean(0).norm() < 0.004  # rigidly spun, it would move 5 cm
        forwards, upwards = places[blue - red > 0.4].mean(0)
        assert math.remainder(math.atan2(forwards, upwards) - angle, math.tau) == pytest.approx(0, abs=0.05)


def test_a_whole_turn_changes_nothing():
    camera = camera_at(60, width=320, height=180)
    assert (render(turn_wheels(CAR, math.tau), camera).color - render(CAR.splats, camera).color).abs().max() < 0.01


@settings(max_examples=4)
@given(st.tuples(*[st.floats(0.75, 1.3)] * 3))
def test_any_size_is_met_with_round_wheels_on_the_ground(factors):
    size = [side * factor for side, factor in zip((CAR.length, CAR.width, CAR.height), factors, strict=True)]
    resized = resize(CAR, size)
    assert [resized.length, resized.width, resized.height] == pytest.approx(size)
    assert resized.body.shape.size.tolist() == pytest.approx(size, rel=0.002)
    before, after = (car.splats.means.amax(0) - car.splats.means.amin(0) for car in (CAR, resized))
    assert (after / before).tolist() == pytest.approx(factors, rel=0.005)
    assert resized.wheelbase / resized.length == pytest.approx(CAR.wheelbase / CAR.length, rel=1e-4)
    assert torch.equal(torch.cat(resized.wheel_splats), ON_WHEELS)
    low, high = resized.splats.means[resized.wheel_splats[0]].aminmax(dim=0)
    assert abs((high - low)[0] / (high - low)[2] - 1) < 0.002
    assert low[2] < 0.015  # splats lie under the tread
    assert (normals_of(resized.splats) * normals_of(CAR.splats)).sum(1).quantile(0.01) > 0.9


def test_a_stretched_cloud_looks_like_a_stretched_picture():
    vehicle, camera = needles(degree=0), camera_at(90, elevation=0, distance=200, width=160, height=100)
    camera.intrinsics[[0, 1], [0, 1]] = 5000.0
    camera.intrinsics[1, 2] -= 0.7 * 25  # the ground is at the middle row
    taller = resize(vehicle, (vehicle.length, vehicle.width, 1.25 * vehicle.height))
    drawn = render(taller.splats, camera).color
    camera.intrinsics[1, 1] *= 1.25
    camera.intrinsics[1, 2] -= 0.7 * 25 * 0.25
    assert (drawn - render(vehicle.splats, camera).color).abs().mean() < 0.001


def test_a_length_alone_keeps_the_proportions():
    vehicle = needles()
    assert edit(vehicle, length=5.5).height == pytest.approx(1.25 * vehicle.height)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, "nothing to change"),
        ({"color": "blurple"}, "not a colour"),
        ({"color": (255, 0, 0)}, "from 0 to 1"),
        ({"color": {"red": 1}}, "not a colour"),
        ({"length": 450}, "length can become 2.3"),
        ({"length": math.nan}, "not nan"),
        ({"size": (4, 1.8)}, "three numbers"),
        ({"size": (4, 1.8, 1.5), "length": 4}, "not both"),
    ],
)
def test_bad_edits_are_refused(changes, reason):
    with pytest.raises(InputError, match=reason):
        edit(CAR, **changes)


def test_angles_in_degrees_and_cars_without_a_body_are_refused():
    with pytest.raises(InputError, match="quarter turn"):
        turn_wheels(CAR, steer=20)
    with pytest.raises(InputError, match="repainting needs the car's surface"):
        repaint(needles(), "red")
