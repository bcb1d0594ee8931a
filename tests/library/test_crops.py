import io

import numpy as np
import torch
from PIL import Image

from unposed3d.datasets import Car, Observation
from unposed3d.library.building import Settings, build
from unposed3d.library.crops import crop_jpeg
from unposed3d.photos import Photo, Sighting

BOX = (40, 40, 440, 240)
ON_CAR, BESIDE_CAR = (240, 140), (240, 15)


def detail(jpeg, x, y):
    return np.asarray(Image.open(io.BytesIO(jpeg)).convert("L"))[y - 2 : y + 3, x - 10 : x + 11].std()


def striped_crop(left_out):
    """Of a photo with stripes as fine as a plate's strokes all over it."""
    stripes = (255 * (torch.arange(480) // 3 % 2)).byte().repeat(3, 280, 1)
    mask = torch.zeros(280, 480, dtype=torch.bool)
    mask[BOX[1] : BOX[3], BOX[0] : BOX[2]] = True
    return crop_jpeg(Sighting(Photo("a.jpg", stripes), mask, BOX), left_out)


def test_only_the_car_is_sharp_and_nothing_in_a_photo_that_was_left_out():
    assert detail(striped_crop(False), *ON_CAR) > 100
    assert detail(striped_crop(False), *BESIDE_CAR) < 3
    assert detail(striped_crop(True), *ON_CAR) < 3


def test_a_crop_shows_its_plate_only_on_request_and_never_its_driver(shared_data):
    photo = shared_data / "unposed/web/07500.webp"
    car = Car("a", (Observation(photo, mask=photo.with_suffix(".mask.png")),))
    blank, kept = (build(car, Settings.of(False, keep_plates, None)).photos[0] for keep_plates in (False, True))
    assert detail(blank, 45, 120) < 0.2 * detail(kept, 45, 120)
    assert max(detail(blank, 241, 42), detail(kept, 241, 42)) < 0.4 * detail(photo.read_bytes(), 241, 42)
