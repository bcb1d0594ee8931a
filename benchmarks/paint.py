"""How much a paint's colour depends on the photo that it was taken from.

    python benchmarks/paint.py LISTING [LISTING ...]

Each LISTING is a folder of photos of one car. A car is built from each of its first three photos alone.
"""

import argparse
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np

from unposed3d import Unposed3dError, reconstruct
from unposed3d.asset.lighting import materials_of
from unposed3d.editing import paint_color
from unposed3d.geometry.color import to_srgb


def paints_of(listing: Path) -> list[np.ndarray]:
    """For each photo, CIELAB [2, 3] of the paint as photographed and of its base colour."""
    paints = []
    for photo in sorted(listing.iterdir())[:3]:
        try:
            vehicle = reconstruct(photo)
        except Unposed3dError as error:
            print(f"Left out {photo}: {error}")
            continue
        rgb = np.stack([paint_color(vehicle), to_srgb(materials_of(vehicle).paint_color)])
        paints.append(cv2.cvtColor(rgb[None], cv2.COLOR_RGB2Lab)[0])
    return paints


def main(listings: list[Path]) -> None:
    cars = [paints_of(listing) for listing in listings]
    within = [a - b for paints in cars for a, b in combinations(paints, 2)]
    between = [a - b for first, second in combinations(cars, 2) for a in first for b in second]
    print("Median ΔE (1976): as photographed, and of the base colour")
    for name, differences in (("One car", within), ("Two cars", between)):
        photographed, base = np.median(np.linalg.norm(differences, axis=-1), 0)
        print(f"{name:9} {photographed:5.1f} {base:5.1f}  ({len(differences)} pairs)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("listings", type=Path, nargs="+")
    main(parser.parse_args().listings)
