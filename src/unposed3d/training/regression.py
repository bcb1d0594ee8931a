"""Fits the regressor, in closed form."""

from __future__ import annotations

from collections.abc import Sequence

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

OUTLINE_WEIGHT, STRETCH_WEIGHT = 2.5, 12.0  # against the look's standardized features
SHARPNESS = 1.4  # of the kernel, relative to the mean squared distance between examples
NOISE = 0.025
CATALOGUE_NOISE = 0.06  # a published size may be of another trim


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


def learn_regressor(model: Model, cars: Sequence[Record], catalogue: Sequence[Record]) -> None:
    """From encoded cars, which have sizes and shapes, and catalogue models, which have only sizes."""
    regressor, room = model.regressor, model.config.regressor_examples
    rows = []
    for car in cars:
        codes = torch.stack([model.shape_space.code(points) for points in grouped_points(Shape(car["shapes"]))])
        targets = torch.cat([Shape(car["shapes"]).size.log(), codes[:, :SHAPE_CODES]], 1)[car["take"]]
        rows.append((_summaries(model, car), targets, car["take"] >= PHOTO_TAKES))
    summaries, targets, redrawn = (torch.cat(column) for column in zip(*rows, strict=True))
    # Fits come out a little wider than published sizes.
    oversize = torch.stack([Shape(car["shapes"][0]).size / car["sizes"][0] for car in cars]).mean(0)
    sized = [(_summaries(model, entry), (entry["size"] * oversize).log()) for entry in catalogue]
    extra = torch.cat([summaries[:0], *(photos for photos, _ in sized)])[: room // 2]
    extra_sizes = torch.cat([targets[:0, :3], *(size.expand(len(photos), 3) for photos, size in sized)])[: room // 2]

    kept = (redrawn + torch.rand(len(redrawn))).argsort()[: room - len(extra)]  # photos first
    summaries, shaped = torch.cat([summaries[kept], extra]), len(kept)
    _learn_descriptor(regressor, summaries)
    examples = regressor.describe(summaries).round()
    regressor.reach = 2 * examples.var(0).sum() / SHARPNESS
    regressor.average = targets[kept].mean(0)

    gram = regressor.kernel(examples, examples)
    gram.diagonal().add_(torch.where(torch.arange(len(gram)) < shaped, NOISE, CATALOGUE_NOISE))
    factor = torch.linalg.cholesky(gram)
    sizes = torch.cholesky_solve(torch.cat([targets[kept, :3], extra_sizes]) - regressor.average[:3], factor)
    # The leading block of a Cholesky factor is the factor of the leading block.
    codes = torch.cholesky_solve(targets[kept, 3:] - regressor.average[3:], factor[:shaped, :shaped])
    regressor.examples[: len(gram)] = examples
    regressor.coefficients[: len(gram)] = torch.cat([sizes, F.pad(codes, (0, 0, 0, len(extra)))], 1)
