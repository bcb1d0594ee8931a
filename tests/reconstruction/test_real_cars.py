"""On cars that training held out. The floors lie under the measured figures, to catch regressions."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

import unposed3d
from unposed3d.datasets import read_posed_cars
from unposed3d.evaluation.appearance import Judge
from unposed3d.losses import Lpips
from unposed3d.photos import load_photo
from unposed3d.photos.video import write_video
from unposed3d.render import render


@pytest.fixture(scope="module")
def cars(shared_data):
    return read_posed_cars(shared_data / "turntable/train")[::10]


def photos_of(car, frames):
    return [car.frames[frame].photo for frame in frames]


def test_refinement_and_more_photos_improve_the_other_views(cars):
    car = cars[5]
    judge = Judge(car.frames, Lpips())
    one, unrefined, four = (
        judge.score(
            unposed3d.reconstruct(photos_of(car, frames), length=float(car.size[0]), refine=refine).splats, [1, 4, 7]
        )
        for frames, refine in (([2], True), ([2, 6, 10, 14], False), ([2, 6, 10, 14], True))
    )
    assert four["psnr"] > max(one["psnr"], 20)
    assert four["lpips"] < min(one["lpips"], unrefined["lpips"], 0.13)


def test_a_pickup_keeps_its_low_bed(cars):
    vehicle = unposed3d.reconstruct(photos_of(cars[4], [2]))
    x, _, z = vehicle.splats.means.T
    assert vehicle.category == "pickup"
    assert z[x < -0.25 * vehicle.length].max() < vehicle.height - 0.3


def test_the_photo_of_another_car_is_left_out_among_more_of_one(cars):
    frames = [cars[0].frames[2], cars[2].frames[7], cars[0].frames[4]]
    vehicle = unposed3d.reconstruct([f.photo for f in frames], masks=[f.mask for f in frames], refine=False)
    assert ["another car" in camera.left_out for camera in vehicle.cameras] == [False, True, False]
    assert vehicle.warnings[-1].startswith("08.webp: ")


def test_plates_are_blank_unless_kept(cars):
    frame = cars[0].frames[0]
    plate = (load_photo(frame.photo).pixels.int()[[2, 0]].diff(dim=0)[0] < -40) & frame.read_mask()  # the cyan logo
    blank, kept = (unposed3d.reconstruct([frame.photo], keep_plates=keep) for keep in (False, True))
    blueness = []
    for vehicle in (blank, kept):
        red, _, blue = render(vehicle.splats, vehicle.cameras[0].camera).color
        blueness.append((blue - red)[plate].median())
    assert blueness[0] < 0.06 < 0.12 < blueness[1]


def test_lettering_stays_on_its_own_side(cars):
    frame = cars[2].frames[4]
    image = Image.open(frame.photo).convert("RGB")
    x, y = frame.camera.project(torch.tensor([[0, 0.88, 0.62]]))[0][0].tolist()
    ImageDraw.Draw(image).text((x, y), "TAXI 42", "black", ImageFont.load_default(30), "mm", stroke_width=1)
    splats = unposed3d.reconstruct([image]).splats
    x, y, z = splats.means.T
    inked = (x.abs() < 0.5) & ((z - 0.62).abs() < 0.12) & (splats.colors.mean(1) < 0.45)
    assert (inked & (y > 0)).sum() > 100
    assert (inked & (y < 0)).sum() < 0.1 * (inked & (y > 0)).sum()


def test_a_walk_around_clip_gives_cameras_all_round(shared_data, tmp_path):
    folder = sorted((shared_data / "unposed/studio").iterdir())[0]
    frames = [np.asarray(Image.open(path).convert("RGB")) for path in sorted(folder.iterdir())]
    write_video(tmp_path / "clip.mp4", frames, fps=4)
    azimuths = torch.stack([entry.camera.azimuth for entry in unposed3d.reconstruct(tmp_path / "clip.mp4").cameras])
    assert torch.histc(azimuths, 4, -torch.pi, torch.pi).min() >= 2
