import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from tests.specimens import needles
from tests.toys import camera_at
from unposed3d.asset import PhotoCamera
from unposed3d.datasets import Car, Observation
from unposed3d.library import Library
from unposed3d.library.building import Settings, build
from unposed3d.library.crops import Crop
from unposed3d.photos import Photo, Sighting

BOX = (110, 90, 530, 290)
DOOR = (0.0, 0.9, 0.7)


def legible(point, azimuth, warnings=()):
    """Whether stripes as fine as a plate's strokes, all over a photo, survive at a point near a 4.4 m car."""
    camera = camera_at(azimuth)
    stripes = (255 * (torch.arange(camera.width) // 3 % 2)).byte().repeat(3, camera.height, 1)
    mask = torch.zeros(camera.height, camera.width, dtype=torch.bool)
    mask[BOX[1] : BOX[3], BOX[0] : BOX[2]] = True
    crop = Crop.of(Sighting(Photo("a.jpg", stripes), mask, BOX))
    image = crop.without_plates(replace(needles(), warnings=warnings), PhotoCamera.of("a.jpg", camera))
    pixel = camera.project(torch.tensor([point]))[0][0] - torch.tensor(crop.window[:2])
    x, y = (pixel * image.width / (crop.window[2] - crop.window[0])).int().tolist()
    return np.asarray(image)[y - 2 : y + 3, x - 6 : x + 7].std() > 10


@pytest.mark.parametrize(
    ("plate", "azimuth"), [((2.2, 0, 0.45), 0), ((2.1, -0.55, 0.35), 40), ((-2.1, 0.1, 0.9), 140), ((0, 0, 1.85), 90)]
)
def test_plates_at_either_end_or_in_the_background_are_blurred(plate, azimuth):
    assert not legible(plate, azimuth)


def test_the_rest_of_the_car_stays_sharp_unless_its_camera_is_a_guess():
    assert legible(DOOR, 40)
    assert not legible(DOOR, 40, ("a.jpg: this is a close-up; it was left out, and its camera is a guess",))


def test_a_library_keeps_sharp_photos_only_on_request(fleet, unbroken):
    def detail(jpeg):
        return np.abs(np.diff(np.asarray(Image.open(io.BytesIO(jpeg)), float), axis=1)).mean()

    car = Car("a", (Observation(fleet / "a.jpg", mask=fleet / "a.mask.png"),))
    (kept,) = build(car, Settings.of(refine=False, keep_plates=True, model=None)).photos
    assert detail(Library(unbroken).open("a").photos[0]) < 0.9 * detail(kept)
