"""Photos as the street gives them. The demo car, reconstructed once, is photographed again through known cameras."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import unposed3d
from tests.toys import camera_at, photograph
from unposed3d.asset.viewing import to_image
from unposed3d.cli.assets import DEMO_PICTURE
from unposed3d.geometry import Cameras, intrinsic_matrix
from unposed3d.geometry.cameras import azimuth_error, camera_errors, turn_towards, turned
from unposed3d.geometry.images import pixel_centres, sample
from unposed3d.geometry.lens import pixels_of, rays_of
from unposed3d.geometry.views import View
from unposed3d.photos import Sighting, finder, load_photo
from unposed3d.photos.degrading import degraded, shrunk
from unposed3d.photos.detector import Detection
from unposed3d.reconstruction.selection import strictness
from unposed3d.reconstruction.shape.camera_corrections import corrected
from unposed3d.runtime.seeding import seeded

GREEN = torch.tensor([0.1, 0.9, 0.1]).view(3, 1, 1)
POSE, LENS = camera_at(40).world_to_camera, camera_at(40, width=1000, height=600).intrinsics


@pytest.fixture(scope="module")
def view(demo_car):
    return photograph(demo_car.splats, camera_at(125, distance=8))


def build(view, **options):
    masks, lenses = [(view.mask > 0.5).numpy()], [view.camera.intrinsics.numpy()]
    return unposed3d.reconstruct([to_image(view.image)], masks=masks, intrinsics=lenses, **options)


@pytest.fixture(scope="module")
def clear(view):
    return build(view)


def greenness(vehicle):
    red, green, blue = vehicle.splats.colors.T
    return float((green - torch.maximum(red, blue) > 0.3).float().mean())


def test_a_hidden_part_is_filled_in_and_not_cut_away(view, clear):
    x0, y0, x1, y1 = view.box.int().tolist()
    wall = torch.zeros_like(view.mask)
    wall[(2 * y0 + y1) // 3 :, (x0 + 2 * x1) // 3 :] = 1
    vehicle = build(View(view.image.lerp(GREEN, wall), view.mask * (1 - wall), view.camera))
    assert (vehicle.length, vehicle.height) == pytest.approx((clear.length, clear.height), rel=0.07)
    assert azimuth_error(vehicle.cameras[0].camera, view.camera) < 5
    assert greenness(vehicle) == 0
    assert vehicle.confidence < clear.confidence
    assert any("hidden" in warning for warning in vehicle.warnings)
    assert not any("hidden" in warning for warning in clear.warnings)


def test_a_detected_thing_in_front_is_left_out_of_the_mask(view, monkeypatch):
    x0, y0, x1, y1 = view.box.int().tolist()
    box = ((x0 + x1) // 2, y0 + 30, (x0 + x1) // 2 + 40, y1 - 15)
    image = view.image.clone()
    image[:, box[1] : box[3], box[0] : box[2]] = GREEN
    monkeypatch.setattr(finder, "detect_around", lambda *_: [Detection(box, 0.1, "person")])
    sighting = unposed3d.CarFinder().find(load_photo(to_image(image)), view.box.tolist())
    inside = (slice(box[1] + 3, box[3] - 3), slice(box[0] + 3, box[2] - 3))
    assert sighting.hidden[inside].all()
    assert not sighting.mask[inside].any()


def test_a_known_size_is_the_size_of_the_body(view):
    vehicle = build(view, size=(4.3, 1.75, 1.5))
    assert (vehicle.length, vehicle.width, vehicle.height) == (4.3, 1.75, 1.5)
    torch.testing.assert_close(vehicle.body.shape.size, torch.tensor([4.3, 1.75, 1.5]), atol=0.005, rtol=0)
    assert azimuth_error(vehicle.cameras[0].camera, view.camera) < 4


def test_a_rough_label_gives_the_scale_and_the_asset_records_how_it_sits_in_it(view, demo_car):
    larger = view.camera.scaled(1.15)
    label = corrected(larger, torch.tensor([0.01, 0.04, 0, 0.1, -0.05, 0, 0])).world_to_camera
    vehicle = build(view, poses=[label], category="van")
    assert (vehicle.length, vehicle.category) == (pytest.approx(1.15 * demo_car.length, rel=0.04), "van")
    assert azimuth_error(vehicle.cameras[0].camera, view.camera) < 2
    np.testing.assert_allclose(label.numpy() @ vehicle.to_label, vehicle.cameras[0].world_to_camera, atol=1e-4)


def test_a_labelled_heading_overrules_the_network(view):
    reversed_label = camera_at(125 - 180, distance=8)
    vehicle = build(view, poses=[reversed_label.world_to_camera], refine=False)
    assert azimuth_error(vehicle.cameras[0].camera, reversed_label) < 2


@pytest.mark.parametrize(
    ("distortion", "sideways"),
    [
        (unposed3d.Distortion("fisheye", (0.03, -0.01, 0, 0)), 2.5),
        (unposed3d.Distortion("opencv", (-0.3, 0.08, 0, 0)), 0.7),
    ],
    ids=["fisheye", "opencv"],
)
def test_a_car_at_the_edge_of_a_distorting_lens_comes_out_the_same(view, clear, tmp_path, distortion, sideways):
    lens = intrinsic_matrix(torch.full((2,), 650.0), torch.tensor([1050.0, 300]))
    turn = turn_towards(torch.tensor([sideways, 0, 1]))
    rays = rays_of(pixel_centres(2100, 600), lens, distortion) @ turn.T
    layers = sample(view.layers, pixels_of(rays, view.camera.intrinsics, None))
    true = Cameras(turned(view.camera, turn.T).world_to_camera, lens, 2100, 600)
    build(View.of_layers(layers, true), distortion=[distortion]).save(tmp_path / "car")
    vehicle = unposed3d.Vehicle.load(tmp_path / "car")
    assert (vehicle.length, vehicle.height) == pytest.approx((clear.length, clear.height), rel=0.03)
    assert camera_errors(vehicle.cameras[0].camera, true)["rotation"] < 3
    assert vehicle.cameras[0].distortion == distortion
    np.testing.assert_allclose(vehicle.cameras[0].intrinsics, lens, atol=0.1)


def test_a_small_car_gets_less_confidence_and_a_tiny_one_is_refused(view, clear):
    with seeded(0):
        assert build(shrunk(view, 36)).confidence < clear.confidence - 0.05
        with pytest.raises(unposed3d.NoVehicleError, match="too small to read"):
            build(shrunk(view, 10))


def test_a_close_up_is_refused_alone_and_left_out_among_good_photos(demo_mask):
    photo = Image.open(DEMO_PICTURE)
    door = photo.crop((620, 300, 800, 440))
    with pytest.raises(unposed3d.NoVehicleError, match="close-up"):
        unposed3d.reconstruct([door], boxes=[(0, 0, *door.size)])
    vehicle = unposed3d.reconstruct([door, photo], masks=[np.ones((140, 180), bool), demo_mask], refine=False)
    assert [camera.width for camera in vehicle.cameras] == [door.width, photo.width]
    assert "left out" in vehicle.warnings[-1]
    assert vehicle.warnings[-1].kind == "left_out"
    assert ["close-up" in camera.left_out for camera in vehicle.cameras] == [True, False]


def test_something_that_is_no_car_is_refused_despite_its_mask(demo_mask):
    stripes = np.indices(demo_mask.shape).sum(0) // 40 % 2 * 255
    disc = np.hypot(*(np.indices(demo_mask.shape) - 300)) < 250
    with pytest.raises(unposed3d.NoVehicleError, match="doesn't look like a whole car"):
        unposed3d.reconstruct([stripes], masks=[disc])


@pytest.mark.parametrize(("side", "surely_car", "refused"), [(60, True, False), (60, False, True), (300, True, True)])
def test_the_detector_vouches_only_for_an_unfamiliar_car_that_is_hard_to_see(side, surely_car, refused):
    mask = torch.zeros(400, 400, dtype=torch.bool)
    mask[20 : 20 + side, 20 : 20 + side] = True
    photo = load_photo(np.zeros((400, 400, 3), np.uint8))
    sighting = Sighting(photo, mask, (20, 20, 20 + side, 20 + side), surely_car=surely_car)
    assert (strictness(sighting) > 0.1 / 0.37) == refused


@pytest.mark.parametrize("box", [None, (100, 100, 900, 600)])
@pytest.mark.parametrize("kind", ["bus", "motorcycle"])
def test_other_traffic_is_refused_by_name(monkeypatch, kind, box):
    found = [Detection((100, 100, 900, 600), 0.5, kind), Detection((0, 0, 90, 50), 0.01)]
    for name in ("detect_objects", "detect_around"):
        monkeypatch.setattr(finder, name, lambda *_: found)
    with pytest.raises(unposed3d.NoVehicleError, match=f"a {kind}, not a car"):
        unposed3d.reconstruct([DEMO_PICTURE], boxes=[box])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"size": (1.8, 2.5, 1.4)}, "in that order"),
        ({"size": (450, 180, 140)}, "in centimetres"),
        ({"length": 4500}, "in millimetres"),
        ({"category": "tank"}, "car, van, pickup"),
        ({"intrinsics": [[[26, 0, 500], [0, 26, 300], [0, 0, 1]]]}, "if it is in millimetres"),
        ({"poses": [POSE]}, "without its intrinsics"),
        ({"poses": POSE, "intrinsics": [LENS]}, "one 4×4 matrix"),
        ({"poses": [POSE.T], "intrinsics": [LENS]}, "row by row"),
        ({"poses": [POSE.inverse()], "intrinsics": [LENS]}, "away from its mask"),
        ({"poses": [camera_at(40).scaled(1000).world_to_camera], "intrinsics": [LENS]}, "not millimetres"),
        ({"size": (4.5, 1.8)}, "three numbers"),
        ({"size": (4.5, 1.8, 1.4), "length": 4.5}, "not both"),
        ({"distortion": [unposed3d.Distortion("fisheye", (0, 0, 0, 0))]}, "without its intrinsics"),
    ],
)
def test_a_bad_size_or_lens_is_named(demo_mask, arguments, cause):
    with pytest.raises(unposed3d.InputError, match=cause):
        unposed3d.reconstruct([DEMO_PICTURE], masks=[demo_mask], **arguments)


@given(st.integers(0, 10_000))
def test_a_degraded_view_still_matches_its_camera(view, seed):
    with seeded(seed):
        worse = degraded(view)
    car = worse.mask > 0.5
    assert worse.image.shape[1:] == car.shape == (worse.camera.height, worse.camera.width)
    assert view.reframed(worse.camera).mask[car].mean() > 0.85
