"""Redraws the README's sheet of cars and, given `demo`, the demo's input.

python recipes/pictures.py ../shared/data/turntable/train [demo]
"""

import sys
from pathlib import Path

import torch

import unposed3d
from unposed3d.asset.viewing import cameras_around, staged, to_image
from unposed3d.cli.assets import DEMO_PICTURE
from unposed3d.datasets import read_posed_cars
from unposed3d.geometry.images import blur
from unposed3d.render import render
from unposed3d.render.skies import preset

DEMO_CAR = 100  # cars are given by rank; every tenth is never trained on
SHEET = ((130, 2), (40, 3), (150, 6), (230, 13))  # a car, and the one view that it is made from
LOOKS = ((40, None, ()), (-55, "day", ()), (140, "sunset", ("tail", "brake")))  # azimuth, light and lamps
TILE = (560, 300)


def draw_demo(data: Path) -> None:
    car = read_posed_cars(data)[DEMO_CAR]
    vehicle = unposed3d.reconstruct([frame.photo for frame in car.frames])
    width, height = 1100, 680
    camera = cameras_around(vehicle, [(42, 7), (90, 7)], width, height)[0]

    footprint = torch.zeros(height, width)
    x, y = camera.project(vehicle.splats.means * torch.tensor([1, 1, 0]))[0].long().T
    footprint[y.clamp(0, height - 1), x.clamp(0, width - 1)] = 1
    backdrop = torch.linspace(0.9, 0.66, height)[:, None] * (1 - 0.55 * (3 * blur(footprint, 9)).clamp_max(1))
    to_image(render(vehicle.splats, camera, backdrop.expand(3, -1, -1)).color).save(DEMO_PICTURE, quality=92)


def draw_sheet(data: Path) -> None:
    cars, rows = read_posed_cars(data), []
    for rank, view in SHEET:
        vehicle = unposed3d.reconstruct([cars[rank].frames[view].photo])
        tiles = []
        for azimuth, light, lamps in LOOKS:
            camera = cameras_around(vehicle, [(azimuth, 9)], *TILE)[0]
            tiles.append(staged(vehicle, camera, light and preset(light), lamps))
        rows.append(torch.cat(tiles, -1))
    to_image(torch.cat(rows, -2)).save(Path(__file__).parents[1] / "docs/cars.jpg", quality=90)


if __name__ == "__main__":
    draw_sheet(Path(sys.argv[1]))
    if "demo" in sys.argv[2:]:
        draw_demo(Path(sys.argv[1]))
