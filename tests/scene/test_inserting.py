import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ImageEnhance

from tests.scene.street import ASPHALT, CAMERA_HEIGHT, LENS, LIDAR, SHADE, Street, is_red, red_car
from unposed3d import InputError
from unposed3d.asset import Body
from unposed3d.body.parts import Part
from unposed3d.datasets.kitti.labels import Label
from unposed3d.geometry import Cameras, Splats, colors_to_sh
from unposed3d.geometry.boxes import moved
from unposed3d.geometry.images import mask_box
from unposed3d.geometry.lens import Distortion
from unposed3d.geometry.transform import Similarity
from unposed3d.meshing import closed_surface
from unposed3d.render import render
from unposed3d.scene import Box, Frame, Placement, RealObject, Scene, Sun, Sweep, insert, kitti_rows
from unposed3d.scene.lidar.beams import Beams
from unposed3d.scene.lidar.raycasting import cast_rays
from unposed3d.scene.world import kitti
from unposed3d.scene.world.scene import lens_matrix, mounted
from unposed3d.splatfiles import read_splats

POST = Box((7, 0.3, 0), (0.4, 0.4, 3), 0)
SWEEP = Street().sweep()
FISHEYE = Distortion("fisheye", (0.02, -0.01, 0, 0))


def put(frame, *cars, vehicle=None, **options):
    placements = [Placement(vehicle or red_car(), car[:2], car[2]) for car in cars]
    return insert(Scene([frame]), placements, **{"harmonize": False, "gloss": False, "segment": False} | options)[0]


def ground_value(composite, x, y):
    column, row = composite.frame.pixels_of(torch.tensor([[x, y, 0.0]]))[0][0].long()
    return float(composite.pixels[1, row, column]) / 255


@pytest.mark.parametrize("distortion", [None, FISHEYE, Distortion("opencv", (-0.25, 0.05, 0.002, -0.001))])
@pytest.mark.parametrize("place", [(9, 4.5, 30), (40, -6, 100)])
def test_a_car_is_drawn_where_the_lens_puts_it_and_no_larger(distortion, place):
    composite = put(Street().frame(distortion=distortion), place)
    (label,), frame = composite.cars, composite.frame
    pixels = frame.pixels_of(moved(closed_surface(red_car()).vertices, Box((*place[:2], 0), (1, 1, 1), place[2]).pose))[
        0
    ]
    expected = torch.cat(pixels.aminmax(dim=0)).tolist()
    assert label.box_2d == pytest.approx(expected, abs=1.6)
    assert mask_box(composite.instances == 1).tolist() == list(label.visible_box)
    assert is_red(composite.pixels)[composite.instances == 1].float().mean() > 0.75
    assert (label.truncation, label.hidden) == (0, 0)
    assert label.box.size == pytest.approx((red_car().length, red_car().width, red_car().height), abs=1e-3)
    assert composite.depth[composite.instances == 1].median() == pytest.approx(place[0], abs=2.4)
    assert torch.equal(composite.pixels[:, :40], frame.image[:, :40])


@pytest.mark.parametrize("sensor", ["lidar", "depth"])
def test_a_car_stands_on_a_slope(sensor):
    (label,) = put(Street(slope=(0.06, -0.03)).frame(**{sensor: True}), (20, 2, 40)).cars
    hubs = torch.tensor([(*wheel.centre[:2], 0) for wheel in red_car().wheels])
    x, y, z = moved(hubs, label.pose).T
    assert (z - (0.06 * x - 0.03 * y)).abs().max() < 0.02


@pytest.mark.parametrize("evidence", ["lidar", "depth", "sparse depth", "mask", "box"])
def test_a_nearer_thing_hides_the_car_and_a_farther_one_does_not(evidence):
    near = Box((8, 0.3, 0), (3, 1.4, 1.5), 0) if evidence == "box" else POST
    street = Street((near, Box((20, 0, 0), (1, 12, 4), 0)))
    frame = street.frame(lidar=evidence == "lidar", depth="depth" in evidence)
    if evidence == "sparse depth":
        frame.depth[torch.rand(frame.depth.shape, generator=torch.Generator().manual_seed(0)) > 0.15] = 0
    in_front = street.trace(frame.eye, frame.rays(frame.window))[0] < 10
    in_front &= ~street.trace(frame.eye, frame.rays(frame.window))[1]
    if evidence in ("mask", "box"):
        frame = replace(frame, objects=(RealObject("Misc", near, mask=in_front if evidence == "mask" else None),))
    whole, composite = put(Street().frame(), (14, 0, 90)).instances > 0, put(frame, (14, 0, 90))
    wrong = (composite.instances > 0) != (whole & ~in_front)
    assert wrong.sum() < (0.12 if evidence == "box" else 0.04) * whole.sum()
    assert composite.cars[0].hidden == pytest.approx(float(in_front[whole].float().mean()), abs=0.1)
    assert composite.cars[0].occlusion >= 1


def test_cars_hide_each_other_whatever_their_order():
    frame, near, far = Street().frame(lidar=True), (10, 0, 0), (16, 1, 90)
    first, second = put(frame, near, far), put(frame, far, near)
    assert torch.equal(first.instances == 1, second.instances == 2)
    assert (first.pixels.int() - second.pixels).abs().max() <= 2
    assert first.cars[0].hidden == 0
    assert first.cars[1].hidden == pytest.approx(second.cars[0].hidden)
    assert 0.3 < first.cars[1].hidden < 0.9
    assert first.cars[1].lidar_points < 0.7 * put(frame, far).cars[0].lidar_points


def test_labels_tell_of_a_cut_off_car_an_unseen_one_and_a_hidden_real_one():
    boxes = (Box((30, 0, 0), (4, 1.7, 1.4), 0), Box((30, -12, 0), (4, 1.7, 1.4), 0))
    cars = [Placement(red_car(), place, 90) for place in ((10, 0), (10, 8.7), (-10, 0), (29, -12))]
    insertion = insert(Scene([Street(objects=boxes).frame()]), cars, harmonize=False, segment=False)
    composite = insertion[0]
    assert 0.3 < composite.cars[1].truncation < 0.7
    assert composite.cars[2].box_2d is None
    assert composite.objects[0].thing.occlusion == 2
    assert insertion.warnings == ("car 3 is outside the picture", "street: car 4 runs into a labelled Car")
    assert put(Street(objects=boxes).frame(), (10, 5, 0)).objects[0].thing.occlusion == 0


def test_the_cast_shadow_falls_away_from_the_sun_and_fades_under_cloud():
    frame = Street().frame()
    clear, hazy, overcast = (put(frame, (10, 0, 0), sun=Sun(90, 20, cloud)) for cloud in (0, 0.5, 1))
    assert ground_value(clear, 10, -3.2) < 0.5 * ASPHALT
    assert ground_value(clear, 10, -3.2) < ground_value(hazy, 10, -3.2) < ground_value(overcast, 10, -3.2)
    assert ground_value(overcast, 10, -3.2) == ground_value(clear, 10, 3.2) == pytest.approx(ASPHALT, abs=0.005)
    assert ground_value(overcast, 7.75, 0) < 0.85 * ASPHALT


def test_shade_is_not_darkened_twice():
    sun = Sun(90, 20)
    frame = Street((Box((4, 3, 0), (12, 0.3, 3), 0),), sun=sun).frame(depth=True)
    composite = put(frame, (10, 0, 0), sun=sun)
    in_both, in_ours = ground_value(composite, 9.3, -3.2), ground_value(composite, 10.7, -3.2)
    assert in_both == pytest.approx(ASPHALT * SHADE[1], abs=0.01)
    assert in_ours == pytest.approx(in_both, abs=0.02)


def test_gloss_lights_the_side_that_faces_the_sun_and_mirrors_the_sky():
    frame = Street(sun=Sun(0, 40)).frame()
    matte, backlit, sunny = (
        put(frame, (9, 0, 90), sun=Sun(at, 30), gloss=on) for at, on in ((0, False), (0, True), (180, True))
    )
    door, roof = (slice(122, 132), slice(300, 330)), (slice(96, 99), slice(320, 340))
    assert backlit.pixels[0][door].float().mean() < 0.9 * matte.pixels[0][door].float().mean()
    assert sunny.pixels[0][door].float().mean() > 1.3 * backlit.pixels[0][door].float().mean()
    assert (matte.instances[roof] == 1).all()
    assert sunny.pixels[2][roof].float().mean() > matte.pixels[2][roof].float().mean() + 15


def test_neither_car_nor_shadow_is_darker_than_the_cameras_black():
    frame = Street().frame()
    frame.image[:, :30] = 25
    composite = put(frame, (9, 0, 90), sun=Sun(0, 40))
    assert composite.pixels.min() == 25
    assert put(Street().frame(), (9, 0, 90), sun=Sun(0, 40)).pixels.min() < 15


def test_a_wholly_hidden_object_becomes_dont_care():
    frame = Street(objects=(Box((14, 0, 0), (0.5, 0.5, 1), 0),)).frame()
    label = Label.at_pose(kitti.to_world().inverse() @ frame.objects[0].box.pose, (0.5, 0.5, 1), (1, 2, 3, 4))
    assert kitti_rows.updated_labels([label], put(frame, (10, 0, 90))) == [kitti_rows.dont_care(label.box)]
    assert kitti_rows.updated_labels([label], put(frame, (20, 0, 90))) == [label]


def test_a_car_takes_the_cameras_noise():
    frame, plain = Street().frame(), red_car().splats
    plain = replace(red_car(), splats=replace(plain, sh=colors_to_sh(torch.full_like(plain.means, 0.5))))
    grain = 8 * torch.randn(frame.image.shape[1:], generator=torch.Generator().manual_seed(0))
    for image, expected in ((frame.image, 0), ((frame.image + grain).clamp(0, 255).byte(), 8)):
        composite = put(replace(frame, image=image), (8, 0, 90), vehicle=plain)
        inside = -F.max_pool2d(-composite.instances[None].float(), 9, 1, 4)[0] > 0
        assert composite.pixels[1][inside].float().std() == pytest.approx(expected, abs=1.5)


def test_lidar_returns_lie_on_the_car_and_what_it_hides_is_gone():
    frame = Street((Box((25, 0, 0), (1, 30, 5), 0),), slope=(0.03, 0.02)).frame(lidar=True)
    composite = put(frame, (12, 1, 30))
    (label,), rows, on_car = composite.cars, composite.sweep.rows, composite.point_instances == 1
    assert label.lidar_points == on_car.sum() > 500
    assert label.box.contains(rows[on_car, :3] + torch.tensor(LIDAR)).float().mean() > 0.99
    assert (F.normalize(rows[on_car, :3]) @ F.normalize(frame.sweep.rows[:, :3]).T).amax(1).min() > 1 - 1e-6
    assert 0.05 < rows[on_car, 3].mean() < 0.4
    core = Box.at_pose(label.pose @ Box((0, 0, 0.4), (1, 1, 1), 0).pose, (3.5, 1.4, 0.3))
    near, far = core.crossing(torch.tensor(LIDAR), F.normalize(rows[~on_car, :3]))
    assert not ((near < far) & (far < rows[~on_car, :3].norm(dim=-1))).any()
    assert {*map(tuple, rows[~on_car].tolist())} <= {*map(tuple, frame.sweep.rows.tolist())}


def test_glass_returns_nothing():
    car, frame = red_car(), Street().frame(lidar=True)
    parts = car.body.parts.masked_fill(car.splats.means[:, 2] > 0.9, Part.GLASS)
    tops = []
    for vehicle in (car, replace(car, body=Body(car.body.shape, parts))):
        composite = put(frame, (10, 0, 90), vehicle=vehicle)
        tops.append(float(composite.sweep.rows[composite.point_instances == 1, 2].max()) + LIDAR[2])
    assert tops[0] > 1.3
    assert tops[1] < 1.0


def test_rays_that_met_nothing_hit_the_car_too():
    posts = (Box((30, 12, 0), (1, 1, 5), 0), Box((30, -12, 0), (1, 1, 5), 0))
    open_road, walled = Street(posts).frame(lidar=True), Street((Box((50, 0, 0), (1, 60, 5), 0),)).frame(lidar=True)
    counts = [put(frame, (35, 0, 90)).cars[0].lidar_points for frame in (open_road, walled)]
    assert counts[0] == pytest.approx(counts[1], rel=0.15)
    shuffled = open_road.sweep.rows[
        torch.randperm(len(open_road.sweep.rows), generator=torch.Generator().manual_seed(0))
    ]
    assert Beams.of(shuffled[:, :3]).returned.all()


def test_rays_meet_a_mesh_where_they_meet_its_box():
    box, origin = Box((0, 0, 0), (4, 2, 1.5), 0), torch.tensor([-1.0, 1.5, 1.8])
    mesh = trimesh.creation.box(bounds=[[-2, -1, 0], [2, 1, 1.5]])
    rays = F.normalize(torch.randn(2000, 3, generator=torch.Generator().manual_seed(0)))
    distances, _ = cast_rays(origin, rays, torch.tensor(mesh.vertices).float(), torch.tensor(mesh.faces))
    near, far = box.crossing(origin, rays)
    torch.testing.assert_close(distances, near.where(near < far, math.inf))


def test_a_car_without_a_surface_still_drives_and_returns_lidar():
    car = Placement(replace(red_car(), body=None), track=[[0, 10, 0], [1, 11, 0]])
    composite = insert(Scene([Street().frame(lidar=True)] * 2), [car], harmonize=False)[1]
    assert composite.cars[0].lidar_points > 100
    assert composite.cars[0].box.position == pytest.approx((11, 0, 0), abs=0.01)


def test_along_a_track_the_wheels_turn_and_the_car_is_harmonized_once():
    calls, frames = [], []
    for step in range(6):  # the camera drives beside the car
        frame = Street().frame(distortion=FISHEYE)
        frames.append(replace(frame, camera=Similarity.shift(0, 0.4 * step, 0).cameras(frame.camera)))

    def darken(picture):
        calls.append(picture)
        return ImageEnhance.Brightness(picture).enhance(0.5)

    insertion = insert(
        Scene(frames), [Placement(red_car(), track=[[0, 7, 0], [4, 7, 1.6]])], teacher=darken, gloss=False
    )
    assert len(calls) <= 4
    assert 0.42 < insertion.vehicles[0].splats.colors.mean() / red_car().splats.colors.mean() < 0.58
    first, later = insertion[0], insertion[3]
    changed = (first.pixels.int() - later.pixels).abs().amax(0) > 8
    rows = changed.any(1).nonzero()
    wheel_top = frames[0].pixels_of(torch.tensor([[6.1, 0, 0.75]]))[0][0, 1]
    assert changed.sum() > 200
    assert rows.min() > wheel_top
    assert insertion[5].cars == ()


def splat_street():
    """Grey ground at z = 0.5, and a half-clear green post."""
    ground = F.pad(torch.cartesian_prod(torch.arange(1, 30, 0.2), torch.arange(-8, 8, 0.2)), (0, 1), value=0.5)
    post = torch.tensor([[6, 0, z] for z in np.arange(0.8, 3, 0.1).tolist()])
    means = torch.cat([ground, post])
    is_post = torch.arange(len(means))[:, None] >= len(ground)
    scales = torch.where(is_post, 0.1, torch.tensor([0.15, 0.15, 0.005]))
    sh = F.pad(colors_to_sh(torch.where(is_post, torch.tensor([0.0, 1, 0]), 0.5)), (0, 0, 0, 3))
    return Splats(means, torch.eye(4)[[0] * len(means)], scales, torch.where(is_post[:, 0], 0.4, 0.95), sh)


@pytest.mark.parametrize(("up", "axes"), [("-y", ("-y", "-z", "x")), ((0, 0, 2), ("x", "y", "z"))])
def test_a_splat_scene_in_its_own_axes_and_units(up, axes, tmp_path):
    to_file = Similarity.to_axes(*axes) @ Similarity(scale=0.25)
    camera = to_file.cameras(Similarity.shift(0, 0, 0.5).cameras(Street().frame().camera))
    scene = Scene.from_splats(to_file.splats(splat_street()), [camera], up, scale=4)
    insertion = insert(scene, [Placement(red_car(), (12, 0), 90)], harmonize=False)
    composite = insertion[0]
    assert composite.cars[0].box.position == pytest.approx((12, 0, 0.5), abs=0.02)
    assert 0.05 < composite.cars[0].hidden < 0.3
    assert composite.pixels[1, 115, 312] > composite.pixels[0, 115, 312]
    assert is_red(composite.pixels[:, 115, 280])

    insertion.save(tmp_path / "out")
    merged = 255 * render(read_splats(tmp_path / "out/scene.ply"), camera).color
    both = is_red(merged).int() + is_red(composite.pixels)
    assert (both == 2).sum() > 0.8 * (both > 0).sum()
    point = to_file.points(torch.tensor([12, 1, 2.0])).tolist()
    (label,) = insert(scene, [Placement(red_car(), point)], harmonize=False)[0].cars
    assert label.box.position == pytest.approx((12, 1, 2), abs=1e-3)


@settings(max_examples=12)
@given(st.floats(-4, 6), st.floats(-3, 3), st.floats(-180, 180), st.sampled_from([0, 3, 5000]), st.floats(-60, 89))
def test_any_place_around_any_camera_gives_sound_labels(x, y, heading, points, pitch):
    camera = Cameras(mounted(CAMERA_HEIGHT, pitch), lens_matrix((40, 40, 32, 20)), 64, 40)
    sweep = replace(SWEEP, rows=SWEEP.rows[:points])
    frame = replace(Frame.blank("dark", camera, FISHEYE if heading > 0 else None), sweep=sweep)
    composite = put(frame, (x, y, heading), gloss=True)
    (label,) = composite.cars
    assert 0 <= label.truncation <= 1
    assert 0 <= label.hidden <= 1
    assert (label.visible_box is None) <= (not composite.instances.any())
    assert composite.depth.isfinite().all()
    assert composite.sweep.rows.isfinite().all()


def test_a_frame_takes_numpy_arrays():
    frame = Street((POST,)).frame(lidar=True, depth=True)
    mask = (frame.depth > 0) & (frame.depth < 7)
    sweep = Sweep(frame.sweep.rows.double().numpy(), frame.sweep.to_world.double().numpy())
    things = [(RealObject("Misc", POST, mask=each),) for each in (mask, 255 * mask.byte().numpy())]
    given = Frame("street", frame.image.numpy(), frame.camera, None, sweep, frame.depth.double().numpy(), things[1])
    assert torch.equal(put(given, (14, 0, 90)).pixels, put(replace(frame, objects=things[0]), (14, 0, 90)).pixels)


def test_the_teacher_sees_all_of_a_half_hidden_car():
    areas = []

    def teacher(picture, mask):
        areas.append(np.count_nonzero(mask))
        return picture

    for walls in ((), (Box((10, 0, 0), (0.3, 9, 1.1), 0),)):
        (label,) = put(Street(walls).frame(depth=True), (14, 0, 90), harmonize=True, teacher=teacher).cars
    assert label.hidden > 0.5
    assert areas[1] == pytest.approx(areas[0], rel=0.01)


def test_saving_does_not_replace_an_asset_that_was_inserted(tmp_path):
    red_car().save(tmp_path / "car")
    insertion = insert(Scene([Street().frame()]), [Placement(tmp_path / "car", (12, 0))], harmonize=False)
    with pytest.raises(InputError, match="would delete"):
        insertion.save(tmp_path, overwrite=True)


def test_the_short_call_on_an_array():
    frame = Street().frame()
    scene = Scene.from_photo(frame.image.permute(1, 2, 0).numpy(), LENS, CAMERA_HEIGHT)
    insertion = insert(scene, [Placement(red_car(), (12, -2), heading=10)], harmonize=False, gloss=False)
    assert np.array_equal(insertion[0].image, put(frame, (12, -2, 10)).image)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Placement("car"), "either a position or a track"),
        (lambda: Placement("car", (1, math.nan)), "finite"),
        (lambda: Placement("car", track=[[0, 1, 1], [1, 2]]), "two or more rows"),
        (lambda: Placement("car", track=[[3, 1, 1], [1, 2, 2]]), "must rise"),
        (lambda: insert(Scene([Street().frame()]), [Placement("car", track=[[3, 1, 1], [9, 2, 2]])]), "misses"),
        (lambda: Sun(0, 120), "elevation"),
        (lambda: Scene.from_photo(np.zeros((9, 9, 3)), (1, 2, 3), 1.5), "intrinsics"),
        (lambda: Scene.from_photo(np.zeros((9, 9, 3)), LENS, -1), "height"),
        (lambda: Scene.from_splats(splat_street(), [], "up", 1), "up must be"),
        (lambda: replace(Street().frame(), depth=torch.ones(5, 5)), "5×5, but the image is 624×188"),
        (lambda: replace(Street().frame(), camera=Cameras(2 * torch.eye(4), torch.eye(3), 624, 188)), "rotation"),
        (lambda: insert(Scene([Street().frame()]), [Placement(red_car(), (12_000, -2000))]), "millimetres"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
