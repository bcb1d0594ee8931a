"""Fits the regressor, in closed form."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import Shape
from unposed3d.body.cloud import grouped_points
from unposed3d.geometry import Cameras
from unposed3d.model.camera_head import describe_lens
from unposed3d.model.regressor import GEOMETRIC_FEATURES, LOOK_FEATURES, SHAPE_CODES, Regressor, summarize
from unposed3d.model.weights import Model
from unposed3d.training.cache import Record
from unposed3d.training.encoding import PHOTO_TAKES
from unposed3d.training.size_prior import learn_lean

OUTLINE_WEIGHT, STRETCH_WEIGHT = 2.5, 12.0  # against the look's standardized features
SHARPNESS = 1.4  # of the kernel, relative to the mean squared distance between examples
NOISE = 0.025
PUBLISHED_NOISE = 0.06  # a published size may be of another trim
SIZED_SHARE = 0.42  # of the examples, at most, that have a size but no shape


@dataclass(frozen=True)
class Examples:
    summaries: Tensor  # [N, D]
    targets: Tensor  # [N, outputs]: the log size, then the shape's code if that is known
    cars: Tensor  # [N], a number for each crop's car
    photographed: Tensor  # [N], false for redrawn views

    def __len__(self) -> int:
        return len(self.summaries)


def _summaries(model: Model, record: Record) -> Tensor:
    crops = Cameras(torch.eye(4), record["intrinsics"], model.config.crop_width, model.config.crop_height)
    return summarize(model.config, record["features"], describe_lens(crops, torch.zeros(len(record["features"]))))


def _learn_descriptor(regressor: Regressor, summaries: Tensor) -> None:
    """Standardize, keep the look's main components, and weigh the geometric features."""
    spread = summaries.std(0) + 1e-3
    look = ((summaries - summaries.mean(0)) / spread)[:, :-GEOMETRIC_FEATURES]
    components = torch.linalg.eigh(look.T @ look).eigenvectors[:, -LOOK_FEATURES:]
    weights = torch.tensor([OUTLINE_WEIGHT] * (GEOMETRIC_FEATURES - 1) + [STRETCH_WEIGHT])
    regressor.centre = summaries.mean(0)
    regressor.projection = (torch.block_diag(components, weights.diag()) / spread[:, None]).half().float()


def _from_posed(model: Model, cars: Sequence[Record], room: int) -> Examples:
    """Up to `room` crops, the photos first."""
    no_numbers = torch.zeros(0, dtype=torch.long)
    rows = [(model.regressor.centre[None][:0], model.regressor.average[None][:0], no_numbers, no_numbers)]
    for number, car in enumerate(cars):
        codes = torch.stack([model.shape_space.code(points) for points in grouped_points(Shape(car["shapes"]))])
        targets = torch.cat([Shape(car["shapes"]).size.log(), codes[:, :SHAPE_CODES]], 1)[car["take"]]
        rows.append((_summaries(model, car), targets, torch.full_like(car["take"], number), car["take"]))
    summaries, targets, numbers, takes = (torch.cat(column) for column in zip(*rows, strict=True))
    kept = (takes.clamp_max(PHOTO_TAKES) + torch.rand(len(takes))).argsort()[:room]
    return Examples(summaries[kept], targets[kept], numbers[kept], takes[kept] < PHOTO_TAKES)


def _from_sized(model: Model, sized: Iterable[Record]) -> Examples:
    """Crops until they fill their share of the examples. Photos of one size count as one car."""
    summaries, sizes, count = [model.regressor.centre[None][:0]], [torch.zeros(0, 3)], 0
    for entry in sized:
        summaries.append(_summaries(model, entry))
        sizes.append(entry["size"].log().expand(len(entry["features"]), 3))
        if (count := count + len(entry["features"])) >= SIZED_SHARE * model.config.regressor_examples:
            break
    targets = torch.cat(sizes)
    cars = targets.unique(dim=0, return_inverse=True)[1]
    return Examples(torch.cat(summaries), targets, cars, torch.ones(count, dtype=torch.bool))


def learn_regressor(model: Model, cars: Sequence[Record], sized: Iterable[Record], typical_length: float) -> None:
    """From encoded cars, which have sizes and shapes, and others that have only sizes.

    Unless they are as many as the examples that the regressor has, they are added to those instead of replacing them.
    """
    regressor = model.regressor
    extra = _from_sized(model, sized)
    posed = _from_posed(model, cars, model.config.regressor_examples - len(extra))
    if cars:  # fits come out a little wider than published sizes
        extra.targets.add_(torch.stack([Shape(car["shapes"][0]).size / car["sizes"][0] for car in cars]).mean(0).log())
    if cars and len(posed) + len(extra) >= regressor.coefficients.any(1).sum():
        _rebuild(regressor, posed, extra, typical_length)
    elif len(posed) + len(extra):
        _extend(regressor, posed, extra)


def _extend(regressor: Regressor, posed: Examples, sized: Examples) -> None:
    """Keep as many old examples as there is room for, with the targets that they were fitted to."""
    used = regressor.coefficients.any(1).nonzero()[:, 0]
    kept = used[torch.randperm(len(used))[: len(regressor.examples) - len(posed) - len(sized)]]
    old, coefficients = regressor.examples[kept].float(), regressor.coefficients[kept]
    shaped = coefficients[:, 3:].any(1)
    # A coefficient is its example's residual over the noise. Fitting to the answers instead would smooth them twice.
    targets = regressor.at(old) + torch.where(shaped, NOISE, PUBLISHED_NOISE)[:, None] * coefficients
    new_posed, new_sized = (regressor.describe(each.summaries).round() for each in (posed, sized))
    examples = torch.cat([old[shaped], new_posed, old[~shaped], new_sized])
    sizes = torch.cat([targets[~shaped, :3], sized.targets])
    _solve(regressor, examples, torch.cat([targets[shaped], posed.targets]), sizes)


def _rebuild(regressor: Regressor, posed: Examples, sized: Examples, typical_length: float) -> None:
    summaries = torch.cat([posed.summaries, sized.summaries])
    _learn_descriptor(regressor, summaries)
    examples = regressor.describe(summaries).round()
    regressor.reach, regressor.average = 2 * examples.var(0).sum() / SHARPNESS, posed.targets.mean(0)
    factor = _solve(regressor, examples, posed.targets, sized.targets)
    regressor.unfamiliar.zero_()
    if typical_length:
        sizes = torch.cat([posed.targets[:, :3], sized.targets])
        cars = torch.cat([posed.cars, posed.cars.max() + 1 + sized.cars])
        learn_lean(regressor, factor, sizes, cars, torch.cat([posed.photographed, sized.photographed]), typical_length)


def _solve(regressor: Regressor, examples: Tensor, targets: Tensor, extra_sizes: Tensor) -> Tensor:
    """The first examples have whole `targets`, and the rest only `extra_sizes`. Returns their Cholesky factor."""
    shaped, unused = len(targets), len(regressor.examples) - len(examples)
    gram = regressor.kernel(examples, examples)
    gram.diagonal().add_(torch.where(torch.arange(len(gram)) < shaped, NOISE, PUBLISHED_NOISE))
    factor = torch.linalg.cholesky(gram)
    sizes = torch.cholesky_solve(torch.cat([targets[:, :3], extra_sizes]) - regressor.average[:3], factor)
    # The leading block of a Cholesky factor is the factor of the leading block.
    codes = torch.cholesky_solve(targets[:, 3:] - regressor.average[3:], factor[:shaped, :shaped])
    coefficients = torch.cat([sizes, F.pad(codes, (0, 0, 0, len(extra_sizes)))], 1)
    regressor.examples = F.pad(examples, (0, 0, 0, unused)).to(torch.int8)
    regressor.coefficients = F.pad(coefficients, (0, 0, 0, unused))
    return factor
