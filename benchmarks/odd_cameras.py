"""How far a size moves when the photo is rolled, squashed or given half its focal length, with true masks.

python benchmarks/odd_cameras.py ../shared/data/turntable/val [every]
"""

import sys
from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor
from torchvision.transforms.functional import InterpolationMode, pad, rotate

from unposed3d.datasets import Observation, PosedFrame, read_posed_cars
from unposed3d.geometry.images import resize
from unposed3d.model.weights import load_model
from unposed3d.photos import Photo, Sighting, load_photo
from unposed3d.photos.regions import tight_box
from unposed3d.reconstruction.selection import select
from unposed3d.reconstruction.shape.predict import predict
from unposed3d.reconstruction.shape.refine import refine_geometry

MARGIN = 16  # pixels, so that no car touches the frame


def fitted_size(layers: Tensor, focal: float | None = None) -> Tensor:
    model, mask = load_model(None), layers[3] > 127
    sighting = Sighting(Photo("photo", layers[:3].round().byte(), focal), mask, tight_box(mask))
    selection = select(model, [(Observation(Path()), sighting)], None)
    coarse = predict(model, selection.shots, selection.encoded)
    return refine_geometry(coarse.shape, coarse.shots, model.shape_space.modes, False)[0].size


def changes(frame: PosedFrame, sign: int) -> dict[str, float]:
    """The largest relative change among length, width and height."""
    layers = pad(torch.cat([load_photo(frame.photo).pixels, 255 * frame.read_mask()[None]]).float(), [MARGIN])
    height, width = layers.shape[1:]
    clean, sizes = fitted_size(layers), {}
    sizes["rolled by 20°"] = fitted_size(rotate(layers, 20 * sign, InterpolationMode.BILINEAR, expand=True))
    sizes["a quarter narrower"] = fitted_size(resize(layers, round(0.75 * width), height))
    sizes["a quarter lower"] = fitted_size(resize(layers, width, round(0.75 * height)))
    sizes["half the focal length"] = fitted_size(layers, float(frame.camera.focal[0]) / 2)
    return {name: float((size / clean - 1).abs().max()) for name, size in sizes.items()}


@torch.no_grad()
def main(data: Path, every: int = 1) -> None:
    results = defaultdict(list)
    for number, car in enumerate(read_posed_cars(data)[::every]):
        for name, change in changes(car.frames[(3 * number + 2) % len(car.frames)], (-1) ** number).items():
            results[name].append(change)
    for name, values in results.items():
        close, middle = sum(value <= 0.05 for value in values), torch.tensor(values).quantile(0.5)
        print(f"{name}: {close} of {len(values)} within 5%; median {middle:.1%}, worst {max(values):.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
