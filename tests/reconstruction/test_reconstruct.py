import json

import numpy as np
import pillow_heif
import pytest
import torch
from PIL import ExifTags, Image

import unposed3d
from unposed3d.body.parts import Part
from unposed3d.cli.assets import DEMO_PICTURE
from unposed3d.geometry.cameras import azimuth_error
from unposed3d.render import render


def overlap(vehicle, mask, camera=0):
    drawn = render(vehicle.splats, vehicle.cameras[camera].camera).alpha.numpy() > 0.5
    return (drawn & mask).sum() / (drawn | mask).sum()


def test_the_car_stands_centred_on_the_ground_and_faces_forward(demo_car):
    means, parts = demo_car.splats.means, demo_car.body.parts
    low, high = means.aminmax(dim=0)
    assert 0 <= low[2] < 0.015
    assert abs(low[0] + high[0]) < 0.02
    assert high[0] - low[0] == pytest.approx(demo_car.length, abs=0.06)
    assert high[2] == pytest.approx(demo_car.height, abs=0.03)
    assert torch.rad2deg(demo_car.cameras[0].camera.azimuth) == pytest.approx(42, abs=5)
    assert set(parts.tolist()) == set(Part)

    red, green, _ = demo_car.splats.colors.T
    redness = (red - green)[parts == Part.LAMP]
    at_rear = means[parts == Part.LAMP, 0] < 0
    assert redness[at_rear].mean() > redness[~at_rear].mean() + 0.1
    assert (
        demo_car.splats.colors[(means[:, 2] < 0.3) & (means[:, 1].abs() < 0.4) & (means[:, 0].abs() < 1)].max() < 0.15
    )


def test_the_reported_camera_puts_the_car_over_its_photo(demo_car, demo_mask):
    assert overlap(demo_car, demo_mask) > 0.96


def test_the_same_input_gives_the_same_files(demo_car, tmp_path):
    demo_car.save(tmp_path / "first")
    unposed3d.reconstruct([DEMO_PICTURE]).save(tmp_path / "second")
    for name in ("vehicle.ply", "vehicle.json", "preview.png"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()
    record = json.loads((tmp_path / "first/vehicle.json").read_text())
    assert record["cameras"][0]["photo"] == DEMO_PICTURE.name
    assert "research" in record["model"]["terms"]


def _rotated_jpeg(image, path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.rotate(90, expand=True).save(path, "JPEG", quality=95, exif=exif)


@pytest.mark.parametrize(
    "save",
    [
        _rotated_jpeg,
        lambda image, path: pillow_heif.from_pillow(image).save(path, quality=90),
        lambda image, path: image.convert("CMYK").save(path, "JPEG", quality=95),
        lambda image, path: image.convert("RGBA").save(path, "PNG"),
        lambda image, path: image.resize((3 * image.width, 3 * image.height)).save(path, "WEBP"),
    ],
    ids=["rotated", "heic", "cmyk", "alpha", "large"],
)
def test_a_photo_as_people_save_it_gives_the_same_car(demo_car, tmp_path, save):
    save(Image.open(DEMO_PICTURE), tmp_path / "photo")
    vehicle = unposed3d.reconstruct([tmp_path / "photo"])
    assert (vehicle.length, vehicle.height) == pytest.approx((demo_car.length, demo_car.height), rel=0.025)
    assert azimuth_error(vehicle.cameras[0].camera, demo_car.cameras[0].camera) < 1.5


def test_given_length_intrinsics_and_mask_are_used(demo_car, demo_mask):
    lens = demo_car.cameras[0].intrinsics * np.array([[1.1, 1, 1], [1, 1.1, 1], [1, 1, 1]])
    photo = np.asarray(Image.open(DEMO_PICTURE))
    vehicle = unposed3d.reconstruct([photo], masks=[demo_mask], intrinsics=[lens], length=4.0)
    assert vehicle.length == 4.0
    np.testing.assert_allclose(vehicle.cameras[0].intrinsics, lens, rtol=1e-4, atol=1e-3)
    assert overlap(vehicle, demo_mask) > 0.96


def test_a_box_chooses_the_car_even_far_off_centre():
    small = Image.open(DEMO_PICTURE).reduce(3)
    scene = Image.new("RGB", (1500, 500), (200, 200, 200))
    scene.paste(Image.open(DEMO_PICTURE).reduce(2).transpose(Image.Transpose.FLIP_LEFT_RIGHT), (400, 80))
    scene.paste(small, (1100, 140))
    box = (1130, 170, 1440, 350)
    chosen, prominent = (unposed3d.reconstruct([scene], boxes=boxes) for boxes in ([box], None))
    assert chosen.cameras[0].camera.azimuth > 0.3
    assert prominent.cameras[0].camera.azimuth < -0.3
    x = chosen.cameras[0].camera.project(chosen.splats.means)[0][:, 0]
    assert 1100 < x.min() < x.max() < 1470


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"length": 450}, "metres"),
        ({"length": float("nan")}, "metres"),
        ({"intrinsics": [np.eye(3)]}, "intrinsics"),
        ({"intrinsics": [[1, 2]]}, "intrinsics"),
        ({"intrinsics": [np.eye(3)] * 2}, "for each photo"),
    ],
)
def test_bad_arguments_are_named(demo_mask, arguments, cause):
    with pytest.raises(unposed3d.InputError, match=cause):
        unposed3d.reconstruct([DEMO_PICTURE], masks=[demo_mask], **arguments)
