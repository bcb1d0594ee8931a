"""Fits reconstruction/same_car.safetensors, and scores it on the held-out listings. Run it again after retraining.

python recipes/same_car.py ../shared/data
"""

import random
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor

from unposed3d.datasets import Car, read_cars, read_posed_cars
from unposed3d.geometry.views import View
from unposed3d.model.regressor import GEOMETRIC_FEATURES, summarize
from unposed3d.model.weights import Model, load_model
from unposed3d.photos import CarFinder, gather_sightings
from unposed3d.photos.degrading import degraded
from unposed3d.reconstruction.encoding import encode
from unposed3d.reconstruction.same_car import MATCHER_FILE, PAINT_TRAITS, Matcher, paint_differences
from unposed3d.reconstruction.selection import cut_level
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.seeding import seeded

VIEW_DIRECTIONS = 48
WRONGLY_REFUSED = 0.015  # of one car's pairs, by the regression
WRONGLY_SIZED = 0.005  # and by their sizes alone
RIDGE = 1e-3
HELD_OUT, IN_A_CASE = ("0", "5"), "03"

Crops = tuple[Sequence[View], Tensor, Tensor, Tensor]  # views, features, lenses, and each one's car as a number


def describe_views(model: Model, studio: Crops) -> Matcher:
    """A matcher without weights, from several views of each of many cars."""
    _, features, lenses, cars = studio
    looks = summarize(model.config, features, lenses)[:, :-GEOMETRIC_FEATURES]
    within = torch.cat([looks[cars == car] - looks[cars == car].mean(0) for car in cars.unique()]) / looks.std(0)
    directions = torch.linalg.svd(within, full_matrices=False).Vh[:VIEW_DIRECTIONS]
    patch_centre = features[:, 1:, : model.config.encoder_width].float().mean((0, 1))
    return Matcher(looks.mean(0), looks.std(0), directions.half().float(), patch_centre, *torch.zeros(3, 0))


def pairs(model: Model, matcher: Matcher, crops: Crops) -> tuple[Tensor, Tensor]:
    """Each pair's differences, and whether it is of two cars."""
    views, features, lenses, cars = crops
    first, second = torch.triu_indices(len(cars), len(cars), 1)
    differences = torch.cat([paint_differences(views), matcher.body_differences(model, features, lenses)], -1)
    return differences[first, second], cars[first] != cars[second]


def regress(differences: Tensor, apart: Tensor) -> Tensor:
    """Logistic weights with both classes counting alike, and the bias that refuses WRONGLY_REFUSED."""
    spread = differences.std(0)
    rows = F.pad((differences - differences.mean(0)) / spread, (0, 1), value=1)
    counts, weights = torch.where(apart, 1 / apart.sum(), 1 / (~apart).sum()), torch.zeros(rows.shape[1])
    for _ in range(15):  # Newton's method
        odds = (rows @ weights).sigmoid()
        hessian = (rows.T * counts * odds * (1 - odds)) @ rows + RIDGE * torch.eye(len(weights))
        weights -= torch.linalg.solve(hessian, rows.T @ (counts * (odds - apart.float())) + RIDGE * weights)
    slopes = weights[:-1] / spread
    return F.pad(slopes, (0, 1), value=-float((differences[~apart] @ slopes).quantile(1 - WRONGLY_REFUSED)))


def fit(model: Model, studio: Crops, sets: Sequence[Crops]) -> Matcher:
    """Pairs are taken within each set, so that no difference between the sets is learned."""
    matcher = describe_views(model, studio)
    differences, apart = map(torch.cat, zip(*(pairs(model, matcher, crops) for crops in sets), strict=True))
    return replace(
        matcher,
        weights=regress(differences, apart),
        paint_weights=regress(differences[:, :PAINT_TRAITS], apart),
        size_limit=differences[~apart, PAINT_TRAITS].quantile(1 - WRONGLY_SIZED),
    )


def score(model: Model, matcher: Matcher, crops: Crops) -> str:
    differences, apart = pairs(model, matcher, crops)
    refused = matcher.margins(differences) > 0
    counts = [f"{int(refused[kind].sum())} of {int(kind.sum())}" for kind in (apart, ~apart)]
    return "Refused {} pairs of two cars, and {} pairs of one".format(*counts)


def save(matcher: Matcher) -> None:
    tensors = asdict(matcher) | {"view_directions": matcher.view_directions.half()}
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, MATCHER_FILE)


def encoded(model: Model, cars: Sequence[Sequence[View]]) -> Crops:
    cars = [views for views in cars if views]
    each = [encode(model, [Shot.of_view(view, focal_known=False) for view in views]) for views in cars]
    numbers = torch.tensor([number for number, views in enumerate(cars) for _ in views])
    views = [view for views in cars for view in views]
    return views, torch.cat([car.features for car in each]), torch.cat([car.lenses for car in each]), numbers


def masked(listing: Car) -> list[View]:
    sightings = gather_sightings(listing.frames, CarFinder())
    return [Shot.of(seen, None).view for seen in sightings if not seen.flaw and not cut_level(seen)]


@torch.no_grad()
def main(data: Path) -> None:
    model, turntable = load_model(None), read_posed_cars(data / "turntable/train")
    listings = [car for car in read_cars(data / "unposed/listings") if car.name != IN_A_CASE]
    with seeded("same car"):
        views = [[frame.load() for frame in random.sample(car.frames, 4)] for car in turntable]
        # The regressor never saw every tenth car, so its errors on those are honest.
        unseen = [[first, second, degraded(third)] for first, second, third, _ in views[::10]]
    studio = encoded(model, [car for number, car in enumerate(views) if number % 10])
    sellers = encoded(model, [masked(car) for car in listings if not car.name.endswith(HELD_OUT)])
    save(matcher := fit(model, studio, [sellers, encoded(model, unseen)]))
    print(score(model, matcher, encoded(model, [masked(car) for car in listings if car.name.endswith(HELD_OUT)])))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
