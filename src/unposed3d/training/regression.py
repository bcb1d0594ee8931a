"""Fits the regressor, in closed form."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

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
from unposed3d.training.leaning import learn_lean

OUTLINE_WEIGHT, STRETCH_WEIGHT = 2.5, 12.0  # against the look's standardized features
SHARPNESS = 1.4  # of the kernel, relative to the mean squared distance between examples
NOISE = 0.025
PUBLISHED_NOISE = 0.06  # a published size may be of another trim
SIZED_SHARE = 0.42  # of the examples, at most, that have a size but no shape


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


def _from_posed(model: Model, cars: Sequence[Record], room: int) -> tuple[Tensor, ...]:
    """For up to `room` crops, the photos first: summaries, log sizes with shape codes, cars' numbers and takes."""
    rows = []
    for number, car in enumerate(cars):
        codes = torch.stack([model.shape_space.code(points) for points in grouped_points(Shape(car["shapes"]))])
        targets = torch.cat([Shape(car["shapes"]).size.log(), codes[:, :SHAPE_CODES]], 1)[car["take"]]
        rows.append((_summaries(model, car), targets, torch.full_like(car["take"], number), car["take"]))
    columns = [torch.cat(column) for column in zip(*rows, strict=True)]
    kept = ((columns[-1] > 0) + torch.rand(len(columns[-1]))).argsort()[:room]
    return tuple(column[kept] for column in columns)


def _remembered(regressor: Regressor, room: int) -> tuple[Tensor, Tensor]:
    """Up to `room` of the regressor's own examples, and its answers for them."""
    examples = regressor.examples[regressor.coefficients.any(1)]
    examples = examples[torch.randperm(len(examples))[:room]]
    return examples.float(), regressor.at(examples)


def _from_sized(model: Model, sized: Iterable[Record]) -> tuple[Tensor, Tensor]:
    """Summaries of crops, until they fill their share of the examples, and their log sizes."""
    summaries, sizes = torch.zeros(0, len(model.regressor.centre)), torch.zeros(0, 3)
    for entry in sized:
        summaries = torch.cat([summaries, _summaries(model, entry)])
        sizes = torch.cat([sizes, entry["size"].log().expand(len(entry["features"]), 3)])
        if len(summaries) >= SIZED_SHARE * model.config.regressor_examples:
            break
    return summaries, sizes


def learn_regressor(model: Model, cars: Sequence[Record], sized: Iterable[Record], typical_length: float) -> None:
    """From encoded cars, which have sizes and shapes, and others that have only sizes.

    Unless they are as many as the examples that the regressor has, they are added to those instead of replacing them.
    """
    regressor, room = model.regressor, model.config.regressor_examples
    extra, extra_sizes = _from_sized(model, sized)
    summaries, targets = extra[:0], torch.zeros(0, len(regressor.average))
    if cars:
        summaries, targets, numbers, takes = _from_posed(model, cars, room - len(extra))
        # Fits come out a little wider than published sizes.
        extra_sizes += torch.stack([Shape(car["shapes"][0]).size / car["sizes"][0] for car in cars]).mean(0).log()
    summaries = torch.cat([summaries, extra])
    if not cars or len(summaries) < regressor.coefficients.any(1).sum():
        if len(summaries):
            kept, answers = _remembered(regressor, room - len(summaries))
            examples = torch.cat([kept, regressor.describe(summaries).round()])
            _solve(regressor, examples, torch.cat([answers, targets]), extra_sizes)
        return

    _learn_descriptor(regressor, summaries)
    examples = regressor.describe(summaries).round()
    regressor.reach, regressor.average = 2 * examples.var(0).sum() / SHARPNESS, targets.mean(0)
    factor = _solve(regressor, examples, targets, extra_sizes)
    regressor.unfamiliar.zero_()
    if typical_length:
        models = len(cars) + extra_sizes.unique(dim=0, return_inverse=True)[1]  # photos of one model share a size
        photographed = F.pad(takes < PHOTO_TAKES, (0, len(extra)), value=True)
        sizes = torch.cat([targets[:, :3], extra_sizes])
        learn_lean(regressor, factor, sizes, torch.cat([numbers, models]), photographed, typical_length)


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
