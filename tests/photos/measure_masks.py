"""Scores automatic masks against a turntable set's true ones: python measure_masks.py FOLDER."""

import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from unposed3d.photos import CarFinder, load_photo

CAR_STEP, VIEW_STEP = 8, 5
FRAME_HEIGHT, FRAME_WIDTH = 512, 767  # the training photos are cut from frames of this size


def as_whole_frame(path: Path, mode: str, padding: str) -> np.ndarray:
    pixels = np.atleast_3d(Image.open(path).convert(mode))
    missing = FRAME_HEIGHT - pixels.shape[0], FRAME_WIDTH - pixels.shape[1], 0
    return np.pad(pixels, [(count // 2, count - count // 2) for count in missing], padding)


def perimeter(mask: np.ndarray) -> float:
    return np.hypot(*np.gradient(ndimage.gaussian_filter(mask.astype(float), 1))).sum()


def main(folder: Path) -> None:
    scores = []
    for rank, car in enumerate(sorted(folder.iterdir())[::CAR_STEP]):
        path = car / f"{rank * VIEW_STEP % 16 + 1:02}.webp"
        truth = as_whole_frame(path.with_suffix(".mask.png"), "L", "constant")[..., 0] > 127
        truth = ndimage.binary_fill_holes(truth)  # a few have their windows cut out
        photo, start = load_photo(as_whole_frame(path, "RGB", "edge")), time.process_time()
        found = CarFinder().find(photo).mask.numpy()
        seconds = time.process_time() - start
        areas = np.array([found.sum() - truth.sum(), (found ^ truth).sum()])
        scores.append([(found & truth).sum() / (found | truth).sum(), *areas / perimeter(truth), seconds])
    iou, signed, unsigned, seconds = np.transpose(scores)
    print(f"{len(scores)} photos: IoU {iou.mean():.4f}, worst {iou.min():.4f}")
    print(f"outline offset {signed.mean():+.2f} px (+ is outward), distance {unsigned.mean():.2f} px")
    print(f"median processor time {np.median(seconds):.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
