"""How many real plates stay readable, and how much else is altered, on github.com/openalpr/benchmarks.

    python benchmarks/plates.py benchmarks/endtoend [--sample N] [--boxes CACHE.json] [--misses FOLDER]

Each photo has one labelled plate. Its car is the detector's, which looks around the label; the plate finder gets only
that car's box. A plate's lettering is taken to be the middle of its label. It is "readable" if over half of that is
left as it was, and "in part" if over a seventh is, which is one character.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

import torch
from PIL import Image

from unposed3d.photos import CarFinder, load_photo
from unposed3d.photos.detector import detect_within
from unposed3d.photos.pixels import box_around, mean_side
from unposed3d.photos.plates import blank_plates, find_plates, plate_cover

LETTERING = (0.84, 0.5)  # of the label's width and height
HOLDER = 0.25  # of the label, on each side; pixels beyond it are free of the plate
REACH, DETECTOR_SIDE = (-14, -11, 14, 5), 224  # where its car is looked for, in mean sides of the plate


def car_of(photo, plate):
    x, y = (plate[0] + plate[2]) / 2, (plate[1] + plate[3]) / 2
    window = [at + reach * mean_side(plate) for at, reach in zip((x, y, x, y), REACH, strict=True)]
    found = detect_within(photo, box_around(window, 0, photo.pixels), DETECTOR_SIDE, str(CarFinder().detector))
    cars = [car for car in found if car.kind == "car" and car.box[0] < x < car.box[2] and car.box[1] < y < car.box[3]]
    return max(cars, key=lambda car: car.prominence).box if cars else None


def filled_pixels(pixels, car):
    filled = torch.zeros(pixels.shape[1:], dtype=torch.bool)
    for corners in find_plates(pixels, car):
        (x0, y0, x1, y1), cover = plate_cover(corners, pixels)
        filled[y0:y1, x0:x1] |= cover > 0.99
    return filled


def main(folder: Path, sample: int | None, boxes: Path | None, misses: Path | None) -> None:
    labels = sorted(folder.glob("*/*.txt"))
    cars = json.loads(boxes.read_text()) if boxes and boxes.exists() else {}
    rows, carless = defaultdict(list), 0
    for label in random.Random(0).sample(labels, sample or len(labels)):
        x, y, width, height = map(int, label.read_text().split()[1:5])
        photo, plate = load_photo(label.with_suffix(".jpg")), (x, y, x + width, y + height)
        if photo.name not in cars:
            cars[photo.name] = car_of(photo, plate)
        if (car := cars[photo.name]) is None:
            carless += 1
            continue
        filled = filled_pixels(photo.pixels, car)
        across, down = (round(side * (1 - share) / 2) for side, share in zip((width, height), LETTERING, strict=True))
        left = 1 - float(filled[y + down : y + height - down, x + across : x + width - across].float().mean())
        x0, y0, x1, y1 = box_around(plate, HOLDER, filled)
        filled[y0:y1, x0:x1] = False
        altered = float(filled[car[1] : car[3], car[0] : car[2]].float().mean())
        for group in (label.parent.name, "all"):
            rows[group].append((left > 1 / 2, left > 1 / 7, altered))
        if misses and left > 1 / 7:
            misses.mkdir(parents=True, exist_ok=True)
            blanked = blank_plates(photo.pixels, car).permute(1, 2, 0).numpy()
            Image.fromarray(blanked).crop(car).save(misses / photo.name)
    if boxes:
        boxes.write_text(json.dumps(cars))
    print(f"{carless} photos without a detected car are left out")
    print("set  plates  readable  at least in part  rest of the car's box altered")
    for group, values in sorted(rows.items()):
        readable, in_part, altered = map(sum, zip(*values, strict=True))
        print(f"{group:4} {len(values):6} {readable:9} {in_part:17} {altered / len(values):30.3%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", type=int, help="use this many photos, chosen with a fixed seed")
    parser.add_argument("--boxes", type=Path, help="keep the detector's boxes in this file")
    parser.add_argument("--misses", type=Path, help="save the cars whose plates show, at least in part, here")
    main(**vars(parser.parse_args()))
