"""Tells whether photos show one car, by a logistic regression on how each two differ. recipes/same_car.py fits it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from unposed3d.geometry.views import View
from unposed3d.model.regressor import GEOMETRIC_FEATURES, summarize
from unposed3d.model.weights import Model
from unposed3d.reconstruction.encoding import Encoded

MATCHER_FILE = Path(__file__).with_suffix(".safetensors")
BODY_ROWS = (0.3, 0.8)  # of the car's box, from the top
LIGHTNESS_QUANTILES = torch.linspace(0.3, 0.9, 7)
GREYISH = 0.02  # the Oklab chroma from which a hue counts half
SHARP_HEIGHT = 200  # pixels
PAINT_TRAITS = 3
MATCHED_PATCHES = 80  # of each crop
RGB_TO_LMS = torch.tensor([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]])
LMS_TO_OKLAB = torch.tensor([[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])


def _distances(traits: Tensor) -> Tensor:
    return torch.cdist(traits, traits)


def _paint(view: View) -> Tensor:
    """Quantiles of the body's lightness, then its hue as a vector that shrinks for greys."""
    top, bottom = (round(float(view.box[1].lerp(view.box[3], share))) for share in BODY_ROWS)
    body = view.mask > 0.5
    body[:top] = body[bottom:] = False
    pixels = view.image[:, body if body.any() else view.mask > 0.5][:, ::5]
    oklab = LMS_TO_OKLAB @ (RGB_TO_LMS @ pixels.clamp_min(0) ** 2.2) ** (1 / 3)
    hue = oklab[1:].median(1).values
    return torch.cat([oklab[0].quantile(LIGHTNESS_QUANTILES), hue / (hue.norm() + GREYISH)])


def paint_differences(views: Sequence[View]) -> Tensor:
    """[V, V, PAINT_TRAITS]: in lightness and in hue, and the smaller car's log height, as small ones differ more."""
    paints = torch.stack([_paint(view) for view in views])
    heights = torch.stack([view.box[3] - view.box[1] for view in views]).clamp_max(SHARP_HEIGHT).log()
    return torch.stack([_distances(paints[:, :-2]), _distances(paints[:, -2:]), heights.minimum(heights[:, None])], -1)


@dataclass(frozen=True)
class Matcher:
    centre: Tensor  # [D], of the looks in the regressor's summaries
    spread: Tensor  # [D]
    view_directions: Tensor  # [K, D], along which one car's standardized look changes as the camera goes round it
    patch_centre: Tensor  # [encoder width]
    weights: Tensor  # of the paint's and then the other differences, and a bias
    paint_weights: Tensor  # for the paint's alone, with weights whose encoder is another or that have no regressor
    size_limit: Tensor  # between log sizes; no likeness of paint and lighting, as in one showroom, makes up for more

    @staticmethod
    @cache
    def bundled() -> Matcher:
        return Matcher(**{name: tensor.float() for name, tensor in load_file(MATCHER_FILE).items()})

    def body_differences(self, model: Model, features: Tensor, lenses: Tensor) -> Tensor:
        """[V, V, 5]: in size, shape, look apart from the view, look with it, and the patches that match best."""
        summaries = summarize(model.config, features, lenses)
        sizes, shapes = model.regressor(summaries)
        looks, width = summaries[:, :-GEOMETRIC_FEATURES], len(self.patch_centre)
        standard = (looks - self.centre) / self.spread
        identities = standard - standard @ self.view_directions.T @ self.view_directions
        traits = (sizes.log(), shapes, F.normalize(identities), F.normalize(looks[:, width:]))

        tokens, masks = features[:, 1:].float().tensor_split([width], -1)
        patches = F.normalize(tokens - self.patch_centre, dim=-1) * (masks.mean(-1, keepdim=True) > 0)
        mismatch = torch.zeros(len(patches), len(patches))
        for number, own in enumerate(patches):
            cosines = patches[:number] @ own.T
            best = torch.cat([cosines.amax(1), cosines.amax(2)], 1)
            mismatch[number, :number] = 1 - best.topk(min(2 * MATCHED_PATCHES, best.shape[1])).values.mean(1)
        return torch.stack([*map(_distances, traits), mismatch + mismatch.T], -1)

    def margins(self, differences: Tensor) -> Tensor:
        """Above 0 for two photos whose differences [..., PAINT_TRAITS or all] are more than those of one car."""
        rows = F.pad(differences, (0, 1), value=1)
        if differences.shape[-1] == PAINT_TRAITS:
            return rows @ self.paint_weights
        oversize = (differences[..., PAINT_TRAITS] - self.size_limit) * self.weights[PAINT_TRAITS].abs()
        return oversize.maximum(rows @ self.weights)


def group_by_car(model: Model, views: Sequence[View], encoded: Encoded) -> list[list[int]]:
    """The numbers of each car's views, the most photographed car's first."""
    if len(views) < 2:
        return [list(range(len(views)))]
    matcher, differences = Matcher.bundled(), paint_differences(views)
    if model.config.surface and model.config.encoder_width == len(matcher.patch_centre):
        differences = torch.cat([differences, matcher.body_differences(model, encoded.features, encoded.lenses)], -1)
    margins = squareform(matcher.margins(differences).numpy(), checks=False)
    floor = min(margins.min(), 0) - 1  # linkage wants distances above 0
    cars = fcluster(linkage(margins - floor, "average"), -floor, "distance")
    return sorted((np.flatnonzero(cars == car).tolist() for car in set(cars)), key=lambda rows: (-len(rows), rows[0]))
