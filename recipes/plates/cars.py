"""The photographed cars that the plate finder learns from, with what is known of their plates."""

import csv
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from unposed3d.datasets.kitti.labels import parse_label
from unposed3d.photos.pixels import mean_side

LABELS = Path(__file__).with_name("labels.csv")
STREET_HEIGHT = 70  # pixels; a smaller car's plate is a speck
TURNTABLE_VIEWS = ("01", "02", "07", "08", "09", "10", "11", "16")  # those that show an end


@dataclass
class TrainingCar:
    photo: str  # its path in the data folder
    pixels: np.ndarray  # [H, W, 4]: RGB, and the car's mask where there is one
    box: tuple
    # Parallelograms [4, 2], clockwise from the top left
    plates: list = field(default_factory=list)
    lookalikes: list = field(default_factory=list)  # lamps, grilles and badges that were taken for plates

    @property
    def side(self):
        return mean_side(self.box)


def is_held_out(web_photo):
    """Every twentieth, and the cases."""
    return int(web_photo.stem) % 20 == 0 or web_photo.stem in ("02737", "05355")


def read_car(data, path, box=None):
    image, mask_path = Image.open(path).convert("RGB"), path.with_suffix(".mask.png")
    mask = Image.open(mask_path).convert("L") if mask_path.exists() else Image.new("L", image.size)
    image.putalpha(mask)
    margins = (0.1 * image.width, 0.2 * image.height, 0.9 * image.width, 0.9 * image.height)  # of a listing's photo
    return TrainingCar(path.relative_to(data).as_posix(), np.asarray(image), box or mask.getbbox() or margins)


def read_cars(data):
    paths = [path for path in sorted(data.glob("unposed/web/*.webp")) if not is_held_out(path)]
    paths += [path for path in sorted(data.glob("unposed/listings/*/*.webp")) if int(path.parent.name) % 5]
    for number, folder in enumerate(sorted(data.glob("turntable/train/*"))):
        paths.append(folder / f"{TURNTABLE_VIEWS[number % len(TURNTABLE_VIEWS)]}.webp")
    cars = [read_car(data, path) for path in paths]
    for path in sorted(data.glob("street/train/object/label_2/*.txt")):
        for label in map(parse_label, path.read_text().splitlines()):
            is_clear = label.occlusion < 2 and label.truncation < 0.4 and label.box[3] - label.box[1] > STREET_HEIGHT
            if label.kind in ("Car", "Van") and is_clear:
                cars.append(read_car(data, path.parents[1] / f"image_2/{path.stem}.avif", label.box))
    return cars


def add_labels(cars, last_round):
    """Give the cars the labels that were made up to a round of training."""
    by_photo = defaultdict(list)
    with LABELS.open(newline="") as file:
        for photo, made_in, kind, *numbers in list(csv.reader(file))[1:]:
            if int(made_in) <= last_round:
                first, second, third = np.array(numbers, np.float32).reshape(3, 2)
                by_photo[photo].append((kind, np.stack([first, second, third, first + third - second])))
    for car in cars:
        low, high = np.reshape(car.box, (2, 2))
        on_car = [row for row in by_photo[car.photo] if ((low <= row[1].mean(0)) & (row[1].mean(0) <= high)).all()]
        car.plates, car.lookalikes = ([at for kind, at in on_car if kind == wanted] for wanted in ("plate", "other"))
