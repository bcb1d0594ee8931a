"""Prepares the unposed photos that the bundled weights learn from.

python recipes/unposed.py ../shared/data runs/unposed
"""

import sys
from dataclasses import replace
from pathlib import Path

from unposed3d.datasets import read_cars
from unposed3d.datasets.catalogue import read_catalogue
from unposed3d.training.masking import prepare

HELD_BACK = ("0", "3", "5")  # the endings of the test and development listings
STUDIO_PHOTOS = 7  # of each car's 16


def main(data: Path, out: Path) -> None:
    unposed = data / "unposed"
    sizes = {
        photo.name: model.size for model in read_catalogue(unposed / "web", data / "specs") for photo in model.photos
    }
    web = (replace(car, size=sizes.get(car.frames[0].photo.name)) for car in read_cars(unposed / "web"))
    listings = (car for car in read_cars(unposed / "listings") if not car.name.endswith(HELD_BACK))
    print(prepare(web, out / "web"))
    print(prepare(listings, out / "listings"))
    print(prepare(read_cars(unposed / "studio"), out / "studio", STUDIO_PHOTOS))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
