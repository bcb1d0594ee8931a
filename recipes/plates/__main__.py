"""Trains the bundled plate finder, in about 12 minutes on one core. Copy its file into src/unposed3d/photos.

python -m recipes.plates ../shared/data runs/plates.safetensors

It needs OpenCV and the DejaVu fonts. The first round sees drawn plates only. labels.csv is model-labelled: before each
later round, the network so far outlined what it took for plates, and a vision-language model sorted those into plates
and other things. Marks on a car far from its accepted plate count as other things too. A row has the first round that
uses it, and three corners of a parallelogram in the photo's pixels.
"""

import sys
from pathlib import Path

import torch

from recipes.plates.cars import add_labels, read_cars
from recipes.plates.patches import Patches
from recipes.plates.training import train_round
from unposed3d.photos.plate_network import PlateNetwork
from unposed3d.runtime.seeding import seeded

TERMS = "For research and evaluation only: trained on Stanford Cars, KITTI, and Carvana's and che168.com's photos."
ROUNDS = ((600, 0.2, 0.4), (800, 0.1, 0.4), (1100, 0.05, 0.85), (1700, 0.0, 0.9))  # see train_round

if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    cars = read_cars(data)
    with seeded("plates"):
        network = PlateNetwork().to(memory_format=torch.channels_last)
        for number, settings in enumerate(ROUNDS, 1):
            add_labels(cars, number)
            train_round(network, Patches(cars), *settings)
    network.save(out, TERMS)
