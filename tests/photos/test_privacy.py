import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from unposed3d.geometry.images import luma
from unposed3d.photos import CarFinder, load_photo
from unposed3d.photos.detector import detect_people
from unposed3d.photos.plate_network import BUNDLED, load_plate_network
from unposed3d.photos.plates import blank_plates, find_plates, ground_color, plate_cover, smallest_parallelogram
from unposed3d.runtime.errors import ModelError


def web(shared_data, name):
    path = shared_data / f"unposed/web/{name}.webp"
    return load_photo(path), path.with_suffix(".mask.png")


def detail(pixels, box):
    x0, y0, x1, y1 = box
    return float(luma(pixels[:, y0:y1, x0:x1].float()).diff().abs().mean())


@pytest.mark.parametrize("scale", [1, 5])
def test_a_real_plate_is_blank_unless_kept_and_nothing_else_changes(shared_data, scale):
    photo, mask = web(shared_data, "07500")
    size = (scale * photo.width, scale * photo.height)
    photo = load_photo(Image.fromarray(photo.pixels.permute(1, 2, 0).numpy()).resize(size))
    mask, original = Image.open(mask).resize(size), photo.pixels.clone()
    blank, kept = (CarFinder(keep_plates=keep, keep_people=True).find(photo, mask=mask) for keep in (False, True))
    assert torch.equal(photo.pixels, original)
    assert torch.equal(kept.photo.pixels, original)
    lettering = [scale * at for at in (36, 115, 50, 122)]
    assert detail(blank.photo.pixels, lettering) == 0 < detail(original, lettering)
    assert blank.photo.pixels[:, 120 * scale, 45 * scale].min() > 150  # white, as it was
    altered = (blank.photo.pixels != original).any(0)
    altered[92 * scale : 150 * scale, 10 * scale : 85 * scale] = False
    assert not altered.any()


def test_the_side_of_a_car_has_no_plate(studio):
    for car in range(4):
        assert find_plates(load_photo(studio(car, 4)).pixels, (60, 110, 660, 370)) == []


@given(st.integers(8, 400), st.integers(8, 400))
def test_a_plain_picture_of_any_shape_stays_as_it_is(width, height):
    pixels = torch.full((3, height, width), 90, dtype=torch.uint8)
    assert torch.equal(blank_plates(pixels, (0, 0, width, height)), pixels)


@given(st.floats(20, 90), st.floats(12, 30), st.floats(-0.5, 0.5), st.floats(-0.3, 0.3))
def test_a_parallelogram_is_recovered_from_its_pixels(width, height, roll, slant):
    across = width * torch.tensor([math.cos(roll), math.sin(roll)])
    down = height * torch.tensor([-math.sin(roll + slant / 2), math.cos(roll + slant / 2)])
    corners = 70 + torch.stack([-across - down, across - down, across + down, down - across]) / 2
    (x0, y0, _, _), cover = plate_cover(corners, torch.zeros(140, 140))
    found = smallest_parallelogram((cover > 0.5).nonzero().flip(1) + torch.tensor([x0, y0]) + 0.5)
    assert (found - corners).abs().max() < 2


@pytest.mark.parametrize(("ground", "ink"), [((240, 200, 30), "black"), ((20, 50, 170), "white")])
def test_the_fill_is_the_colour_behind_the_lettering(ground, ink):
    image = Image.new("RGB", (120, 30), ground)
    ImageDraw.Draw(image).text((60, 15), "AB 1234", ink, anchor="mm", font_size=26)
    corners = torch.tensor([[0.0, 0], [120, 0], [120, 30], [0, 30]])
    assert ground_color(load_photo(image).pixels, corners).tolist() == list(ground)


def test_damaged_plate_weights_are_named(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(BUNDLED.read_bytes()[:5000])
    with pytest.raises(ModelError, match=r"cut\.safetensors"):
        load_plate_network(tmp_path / "cut.safetensors", torch.device("cpu"))


@pytest.mark.parametrize(
    ("name", "head", "with_mask"), [("02737", (141, 22, 153, 40), False), ("07500", (234, 31, 250, 52), True)]
)
def test_a_driver_is_painted_out_and_the_car_stays_whole(shared_data, name, head, with_mask):
    photo, mask = web(shared_data, name)
    sighting = CarFinder(keep_plates=True).find(photo, mask=mask if with_mask else None)
    assert detail(sighting.photo.pixels, head) < 0.2 * detail(photo.pixels, head)
    assert detect_people(sighting.photo, sighting.surroundings, CarFinder().detector) == []
    assert torch.equal(sighting.photo.pixels[:, 120:], photo.pixels[:, 120:])
    whole = np.array(Image.open(mask).convert("L")) > 127
    assert sighting.mask.numpy()[whole].mean() > 0.97


def test_someone_in_front_leaves_a_given_mask_too(shared_data):
    photo, _ = web(shared_data, "00412")
    sighting = CarFinder().find(photo, mask=np.pad(np.ones((165, 300), bool), ((8, 8), (10, 10))))
    suit = (slice(25, 70), slice(245, 280))
    assert sighting.hidden[suit].all()
    assert not sighting.mask[suit].any()
    assert detail(sighting.photo.pixels, (245, 5, 285, 60)) < 0.2 * detail(photo.pixels, (245, 5, 285, 60))
