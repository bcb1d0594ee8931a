"""Prepares the unposed photos that the bundled weights learn from.

    python recipes/unposed.py ../shared/data runs/unposed

recalled_sizes.csv is model-labelled: a language model recalled the published sizes of the web models that the
specifications lack, and of the listed cars that it recognised. They were not checked against a source.
"""

import sys
from dataclasses import replace
from pathlib import Path

import torch

from unposed3d.datasets import read_cars
from unposed3d.datasets.catalogue import read_catalogue
from unposed3d.datasets.parsing import parse_number, read_table
from unposed3d.datasets.prepare import prepare

HELD_BACK = ("0", "3", "5")  # the endings of the test and development listings
STUDIO_PHOTOS = 7  # of each car's 16


def recalled_sizes() -> dict[str, torch.Tensor]:
    sides = ("length", "width", "height")
    rows = read_table(Path(__file__).with_name("recalled_sizes.csv"), "name", *sides)
    return {row["name"]: torch.tensor([parse_number(row[side]) for side in sides]) for _, row in rows}


def main(data: Path, out: Path) -> None:
    unposed, recalled = data / "unposed", recalled_sizes()
    models = read_catalogue(unposed / "web", data / "specs", recalled)
    sizes = {photo.name: model.size for model in models for photo in model.photos}
    web = (replace(car, size=sizes.get(car.frames[0].photo.name)) for car in read_cars(unposed / "web"))
    listings = (car for car in read_cars(unposed / "listings") if not car.name.endswith(HELD_BACK))
    print(prepare(web, out / "web"))
    print(prepare((replace(car, size=recalled.get(car.name)) for car in listings), out / "listings"))
    print(prepare(read_cars(unposed / "studio"), out / "studio", STUDIO_PHOTOS))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
