import numpy as np
import pytest
import torch
from PIL import Image

from tests.toys import camera_at, photograph, toy_vehicle, write_posed_car
from unposed3d import InputError
from unposed3d.asset.viewing import to_image
from unposed3d.render.skies import read_panorama
from unposed3d.runtime.seeding import seeded
from unposed3d.scene.harmonizing import load_teacher
from unposed3d.training.config import Schedule
from unposed3d.training.teacher import run
from unposed3d.training.teacher.skies import Skies, directions, look_up, solid_angles
from unposed3d.training.teacher.streets import Streets


def sunny_sky():
    panorama = torch.tensor([0.5, 0.75, 1.0]).view(3, 1, 1).repeat(1, 32, 64)
    panorama[:, 8, 20] = 2048
    return panorama


def write_panorama(path, panorama):
    exponent = panorama.amax(0, keepdim=True).frexp().exponent
    rgbe = torch.cat([panorama * 2.0 ** (8 - exponent), exponent + 128]).byte()
    lines = [b"\2\2\0\x40" + b"".join(b"\x40" + bytes(plane.tolist()) for plane in line) for line in rgbe.unbind(1)]
    path.write_bytes(b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 32 +X 64\n" + b"".join(lines))


def test_a_panorama_is_read_as_linear_rgb(tmp_path):
    write_panorama(tmp_path / "sky.hdr", sunny_sky())
    assert torch.allclose(read_panorama(tmp_path / "sky.hdr"), sunny_sky(), rtol=0.01)


def test_a_turned_sky_keeps_its_sun_in_its_glow_and_lights_the_ground_to_one():
    with seeded(0):
        skies = Skies.of([sunny_sky()]).draw(20)
    skylight = (skies.domes * solid_angles((32, 16)) * directions((32, 16))[2].clamp_min(0)).sum((2, 3), keepdim=True)
    assert torch.allclose(skylight + skies.sun_on_ground, torch.tensor(1.0), atol=0.02)
    assert (look_up(skies.domes, skies.sun_directions) > 2 * skies.domes.median()).all()


def test_a_car_is_darker_and_bluer_in_shade():
    with seeded(0):
        streets = Streets.random(Skies.of([sunny_sky()]), 64)
        white, matte = torch.ones(64, 3, 2, 2), torch.zeros(64, 1, 2, 2)
        roofs = streets.light(white, white * torch.tensor([0, 0, 1]).view(3, 1, 1), matte, matte)[..., 0, 0]
    sunlit = streets.sunlit.flatten()
    in_sun, in_shade = roofs[sunlit > 0.9].mean(0), roofs[sunlit < 0.1].mean(0)
    assert (in_shade < 0.5 * in_sun).all()
    assert in_shade[2] / in_shade[0] > 1.1 * in_sun[2] / in_sun[0]


def test_the_recipe_turns_folders_into_a_teacher(tmp_path, monkeypatch):
    car = toy_vehicle()
    monkeypatch.setattr(run, "reconstruct", lambda *photos, **options: car)
    photos, cars, skies = (tmp_path / name for name in ("photos", "cars", "skies"))
    photos.mkdir()
    skies.mkdir()
    with pytest.raises(InputError, match="panoramas"):
        run.train_teacher(photos, cars, skies, tmp_path / "run", "none")
    for name in "01":
        view = photograph(car.splats, camera_at(50 + 40 * int(name), width=160, height=90))
        to_image(view.image).save(photos / f"{name}.jpg")
        to_image(view.mask.expand(3, -1, -1)).save(photos / f"{name}.mask.png")
        write_posed_car(cars / name, car.splats, (car.length, car.width, car.height), views=1)
        write_panorama(skies / f"{name}.hdr", sunny_sky())
    teacher = load_teacher(run.train_teacher(photos, cars, skies, tmp_path / "run", "none", Schedule(4, 8, 3e-3, 0.0)))
    photo = Image.open(photos / "0.jpg")
    assert 0 < np.abs(np.asarray(teacher(photo, mask=Image.open(photos / "0.mask.png")), float) - photo).mean() < 20
