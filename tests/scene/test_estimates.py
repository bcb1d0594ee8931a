import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.scene.street import LEFT_KERB, PAVEMENTS, RIGHT_KERB, SHADE, Street, red_car
from unposed3d.geometry.images import blur, pixel_centres
from unposed3d.scene import Box, Sun
from unposed3d.scene.augmenting import traffic
from unposed3d.scene.augmenting.road import find_road
from unposed3d.scene.augmenting.traffic import choose_places, tyre_prints
from unposed3d.scene.cars.placing import Course
from unposed3d.scene.measuring.camera_response import CameraResponse
from unposed3d.scene.measuring.daylight import judge_daylight
from unposed3d.scene.measuring.ground import Ground, ground_of
from unposed3d.scene.measuring.surroundings import Surroundings

CAR = (4.2, 1.8, 1.5)
HUTS = (Box((11, 4, 0), (2, 2, 1.8), 0), Box((13, -4, 0), (3, 2, 1.6), 30), Box((19, 1, 0), (2, 2, 2), 10))


@given(st.floats(-0.1, 0.1), st.floats(-0.05, 0.05))
def test_the_ground_is_found_under_clutter_and_strays(along, across):
    generator = torch.Generator().manual_seed(0)
    places = torch.rand(4000, 2, generator=generator) * torch.tensor([40, 20]) - torch.tensor([0, 10])
    lift = 0.01 * torch.randn(4000, generator=generator)
    lift[places[:, 1] > 5] += 1.0  # a terrace
    lift[::7] += 2 * torch.rand(len(lift[::7]), generator=generator)
    lift[::100] -= 1.5  # reflections
    points = torch.cat([places, (places @ torch.tensor([along, across]) + lift)[:, None]], 1)
    plane = Ground.under(torch.tensor([0, 0, 1.7]), points).planes(torch.tensor([[30.0, 1.0]]))[0]
    assert plane.tolist() == pytest.approx([30 * along + across, along, across], abs=0.015)


def test_the_ground_follows_a_hill():
    places = torch.cartesian_prod(torch.arange(3, 60, 0.4), torch.arange(-6, 6, 0.4))
    points = torch.cat([places, 0.0012 * places[:, :1] ** 2], 1)
    plane = Ground.under(torch.tensor([0, 0, 1.7]), points).planes(torch.tensor([[45.0, 0.0]]))[0]
    assert plane.tolist() == pytest.approx([0.0012 * 45**2, 0.0024 * 45, 0], abs=0.03)


@pytest.mark.parametrize(("azimuth", "elevation"), [(20, 35), (100, 30), (250, 45), (320, 40)])
@pytest.mark.parametrize("sensor", ["lidar", "depth"])
def test_the_sun_is_found_from_the_shadows_of_measured_things(azimuth, elevation, sensor):
    frame = Street(HUTS, sun=Sun(azimuth, elevation)).frame(**{sensor: True})
    daylight = judge_daylight([(frame, ground_of(frame))])
    assert daylight.sun.direction @ Sun(azimuth, elevation).direction > math.cos(math.radians(20))
    assert daylight.sun.cloud == 0
    assert daylight.shade.tolist() == pytest.approx(SHADE, abs=0.05)


def test_a_grey_day_is_overcast_also_when_the_suns_direction_is_given():
    frame = Street(HUTS).frame(lidar=True)
    assert judge_daylight([(frame, Ground())]).strength == 0
    assert judge_daylight([(frame, Ground())], Sun(10, 40, cloud=None)).strength == 0
    assert judge_daylight([(frame, Ground())], Sun(10, 40)).strength == 1


@pytest.mark.parametrize(("sigma", "noise"), [(0.7, 0.005), (1.2, 0.02), (2.0, 0.01)])
def test_a_cameras_blur_and_noise_are_measured(sigma, noise):
    x, y = pixel_centres(1200, 800).unbind(-1)
    squares = ((0.9 * x + 0.4 * y) // 170 + (0.9 * y - 0.4 * x) // 170) % 2
    scene = torch.nn.functional.avg_pool2d(blur(0.25 + 0.5 * squares, 2 * sigma)[None], 2)
    grain = noise * torch.randn(scene.shape, generator=torch.Generator().manual_seed(0))
    look = CameraResponse.of([(255 * (scene + grain)).round().byte().expand(3, -1, -1)])
    assert look.blur[0] == pytest.approx(sigma, rel=0.2)
    assert look.noise[0] == pytest.approx(noise, rel=0.2)
    assert look.noise[1] < 0.001


@pytest.mark.parametrize("turn", [0, 12])
@pytest.mark.parametrize("walls", [(), (Box((40, -5, 0), (100, 0.3, 3), 0), Box((40, 9, 0), (100, 0.3, 3), 0))])
def test_the_road_ends_at_the_kerbs_and_its_course_is_found(turn, walls):
    pose = Box((0, 0, 0), CAR, turn).pose
    frame = Street(tuple(Box.at_pose(pose @ box.pose, box.size) for box in (*PAVEMENTS, *walls))).frame(lidar=True)
    road = find_road(frame, ground_of(frame))
    assert road.heading(20) == pytest.approx(turn, abs=1.5)
    assert road.edges_at(20) == pytest.approx((RIGHT_KERB, LEFT_KERB), abs=0.5)


def test_cars_keep_to_their_side_on_free_road():
    bin_, parked = Box((14, 0, 0), (0.5, 0.5, 1), 0), Box((26, 3.5, 0), CAR, 180)
    frame, car = Street((*PAVEMENTS, bin_), (parked,)).frame(lidar=True), red_car()
    lanes = set()
    for seed in range(2):
        placed = choose_places(frame, [car] * 4, "right", np.random.default_rng(seed))
        boxes = [Box((*each.position, 0), (car.length, car.width, car.height), each.heading) for each in placed]
        for number, box in enumerate(boxes):
            assert not any(box.overlaps(other) for other in (*PAVEMENTS, bin_, parked, *boxes[:number]))
            is_oncoming = box.position[1] > 1.7
            assert math.cos(math.radians(box.heading)) * (-1 if is_oncoming else 1) > 0.98
            lanes.add(is_oncoming)
    assert lanes == {False, True}


def test_the_road_is_checked_where_the_cars_own_wheels_are():
    car, bump = red_car(), Box((10, 0.75, 0), (0.8, 0.5, 0.14), 0)
    frame, tyres = Street((*PAVEMENTS, bump)).frame(lidar=True), tyre_prints(red_car())
    ground = ground_of(frame)
    street = traffic.Street(Surroundings.of(frame), ground, find_road(frame, ground), "right", [])
    box = Box((10 - car.length / 2 - 0.2, 0, 0), (car.length, car.width, car.height), 0)
    assert street.settle(box, tyres)
    tyres[:2, 0] = bump.position[0] - box.position[0]
    assert not street.settle(box, tyres)


def test_traffic_can_keep_left():
    mirrored = tuple(Box((40, -box.position[1], 0), box.size, 0) for box in PAVEMENTS)
    placed = choose_places(Street(mirrored).frame(lidar=True), [red_car()] * 6, "left", np.random.default_rng(0))
    assert {(car.position[1] < -1.7, abs(car.heading) > 90) for car in placed} == {(True, True), (False, False)}


def test_a_track_round_a_bend_steers_and_one_in_reverse_rolls_backwards():
    angles = np.linspace(0, 1.5, 16)
    bend = Course.along(np.stack([np.arange(16) * 2, 10 * np.sin(angles), 10 - 10 * np.cos(angles)], 1), 0, 40)
    assert bend.frames == range(31)
    assert (bend.headings[15], bend.driven[-1]) == pytest.approx((0.75, 15), abs=0.02)
    assert bend.steer(15, wheelbase=2.7) == pytest.approx(math.atan(0.27), abs=0.03)
    assert Course.along([[0, 5, 0, 0], [4, 3, 0, 0]], 0, 5).driven[-1] == pytest.approx(-2)


def test_a_car_that_waits_keeps_its_heading_and_its_place():
    course = Course.along([[0, 0, 0], [4, 0, 4], [8, 0, 4], [12, 0, 9]], 0, 13)
    assert np.degrees(course.headings) == pytest.approx(90)
    assert course.places[4:9] == pytest.approx(np.tile([0, 4], (5, 1)))


@given(*[st.floats(-6, 6)] * 2, *[st.floats(-180, 180)] * 2)
def test_boxes_overlap_when_they_share_a_point(x, y, first, second):
    a, b = Box((0, 0, 0), CAR, first), Box((x, y, 0), CAR, second)
    grid = torch.nn.functional.pad(torch.cartesian_prod(*[torch.arange(-3, 3, 0.05)] * 2), (0, 1))
    if (a.covers(grid) & b.covers(grid)).any():
        assert a.grown(1e-3, 1e-3).overlaps(b)
    elif a.overlaps(b):
        assert (a.grown(0.1, 0.1).covers(grid) & b.grown(0.1, 0.1).covers(grid)).any()
