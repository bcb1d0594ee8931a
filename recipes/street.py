"""Prepares the photos that recipes/street.toml tunes on.

    python recipes/street.py ../shared/data PARTS runs/street-data

PARTS is a checkout of github.com/dsmlr/Car-Parts-Segmentation at e970560. The counts are what two CPU cores can learn
from in about an hour; with more time, raise them.
"""

import json
import random
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torchvision.transforms.functional import to_pil_image

from unposed3d.datasets import Car, kitti, read_cars
from unposed3d.datasets.kitti.labels import Label
from unposed3d.datasets.prepare import prepare
from unposed3d.evaluation.likeness import approaches
from unposed3d.photos import CarFinder, load_photo
from unposed3d.photos.segmenter import segment_vehicle

TURNTABLE_CARS, TURNTABLE_VIEWS, WEB_PHOTOS, STREET_OBJECTS, LABELLED_PHOTOS = 80, 4, 360, 256, 140
CASES = ("05355", "02737", "07500")
DEVELOPMENT_TRACKS = 3  # every third track that comes near is left out
# In a .parts.png, red is glass, green is a lamp, and blue may or may not be glass. Later ones are drawn on top.
PART_COLORS = {"door": "blue", "tailgate": "blue", "glass": "red", "light": "lime"}


def is_clear(label: Label) -> bool:
    tall = label.box[3] - label.box[1] >= 40
    return label.kind in ("Car", "Van") and tall and label.occlusion < 2 and label.truncation <= 0.3


def tracks(street: Path) -> list[Car]:
    """Those that come near with a far, a half and a near view, and the rest with their tallest."""
    nearing = list(approaches(street))
    trained = [each for number, each in enumerate(nearing) if number % DEVELOPMENT_TRACKS]
    cars = [
        replace(each.car, frames=tuple({view.photo: view for view in (each.far, each.half, each.near)}.values()))
        for each in trained
    ]
    for car in kitti.read(street / "tracking", is_clear):
        if all(car.name != each.car.name for each in nearing):
            cars.append(replace(car, frames=(max(car.frames, key=lambda view: view.box[3] - view.box[1]),)))
    return cars


def write_labelled(source: Path, out: Path, count: int) -> None:
    """Photos with a model-labelled mask, and with the data set's own outlines of screens and lamps."""
    coco = json.loads((source / "annotations.json").read_text())
    names = {category["id"]: category["name"].rpartition("_")[2] for category in coco["categories"]}
    out.mkdir(parents=True, exist_ok=True)
    for image in random.Random(0).sample(coco["images"], count):
        path, entries = source / image["path"], [e for e in coco["annotations"] if e["image_id"] == image["id"]]
        outlines = [(names[e["category_id"]], line) for e in entries for line in e["segmentation"]]
        if not outlines or path.name == "te11.jpg":
            continue
        parts = Image.new("RGB", (image["width"], image["height"]))
        for name, color in PART_COLORS.items():
            for line in (line for kind, line in outlines if kind == name):
                ImageDraw.Draw(parts).polygon(line, color)
        corners = torch.cat([torch.tensor(line).view(-1, 2) for _, line in outlines]).aminmax(dim=0)
        box = tuple(torch.cat(tuple(corners)).int().tolist())
        mask = segment_vehicle(load_photo(path), box, [], str(CarFinder().segmenter))[0]
        to_pil_image(mask.float()).save(out / f"{path.stem}.mask.png")
        parts.save(out / f"{path.stem}.parts.png")
        (out / path.name).write_bytes(path.read_bytes())


def main(data: Path, parts: Path, out: Path) -> None:
    chance = random.Random(0)
    studio = [car for number, car in enumerate(read_cars(data / "turntable/train")) if number % 10]
    studio = chance.sample(studio, TURNTABLE_CARS)
    studio = [replace(car, frames=tuple(chance.sample(car.frames, TURNTABLE_VIEWS)), size=None) for car in studio]
    web = [car for car in read_cars(data / "unposed/web") if car.name not in CASES]
    objects = islice(kitti.read(data / "street/train/object", is_clear), STREET_OBJECTS)
    print(prepare(studio, out / "turntable"))
    print(prepare(random.Random(0).sample(web, WEB_PHOTOS), out / "web"))
    print(prepare(objects, out / "street"))
    print(prepare(tracks(data / "street/train"), out / "tracks"))
    write_labelled(parts / "trainingset", out / "parts", LABELLED_PHOTOS)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
