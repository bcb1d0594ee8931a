"""A Gaussian-process regression from one crop to the car's size and shape.

With only a few hundred cars to learn from, it is more exact than the network's own scale head.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.geometry.images import ramp
from unposed3d.model.config import ModelConfig
from unposed3d.model.encoder import MASK_FEATURES, PATCH

BANDS = 3  # roof, waist and wheels
OUTLINE_FEATURES = (28, 28, 14)  # samples of the upper edge, the lower edge and the width
GEOMETRIC_FEATURES = sum(OUTLINE_FEATURES) + 1
LOOK_FEATURES = 184
SHAPE_CODES = 32
NEIGHBOURS = 8
FAMILIAR_TO_STRANGE = (0.85, 0.5)
BYTE_STEP = 0.25  # descriptors are stored as int8


def summarize(config: ModelConfig, features: Tensor, lenses: Tensor) -> Tensor:
    """Per crop [V, D]: the class token, the car's mean token in each band, its outline, and the crop's stretch."""
    grid = (config.crop_height // PATCH, config.crop_width // PATCH)
    features = features.float()
    patches, mask = features[:, 1:].mT.unflatten(2, grid).split([config.encoder_width, MASK_FEATURES], 1)
    mask = (mask + 1) / 2
    cover = mask.mean(1, keepdim=True)
    bands = F.adaptive_avg_pool2d(patches * cover, (BANDS, 1)) / (F.adaptive_avg_pool2d(cover, (BANDS, 1)) + 1e-4)
    mask = F.pixel_shuffle(mask, PATCH // 2)
    profiles = (mask.cummax(2).values.mean(2), mask.flip(2).cummax(2).values.mean(2), mask.mean(3))
    outline = (F.adaptive_avg_pool1d(*pair)[:, 0] for pair in zip(profiles, OUTLINE_FEATURES, strict=True))
    return torch.cat([features[:, 0, : config.encoder_width], bands.flatten(1), *outline, lenses[:, :1]], 1)


def strangeness(familiarity: Tensor) -> Tensor:
    return ramp(familiarity, *FAMILIAR_TO_STRANGE)


class Regressor(nn.Module):
    centre: Tensor  # [D]
    projection: Tensor  # [D, descriptor]
    examples: Tensor  # [N, descriptor], int8
    coefficients: Tensor  # [N, outputs]
    average: Tensor  # [outputs]: the log size, then the shape's code
    reach: Tensor  # the kernel's squared length
    unfamiliar: Tensor  # [2, 3]: a shift of the log size, and a slope on it, for wholly unfamiliar crops

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        summary, descriptor = (
            (1 + BANDS) * config.encoder_width + GEOMETRIC_FEATURES,
            LOOK_FEATURES + GEOMETRIC_FEATURES,
        )
        self.register_buffer("centre", torch.zeros(summary))
        self.register_buffer("projection", torch.zeros(summary, descriptor))
        self.register_buffer("examples", torch.zeros(config.regressor_examples, descriptor, dtype=torch.int8))
        self.register_buffer("coefficients", torch.zeros(config.regressor_examples, 3 + SHAPE_CODES))
        self.register_buffer("average", torch.zeros(3 + SHAPE_CODES))
        self.register_buffer("reach", torch.ones(()))
        self.register_buffer("unfamiliar", torch.zeros(2, 3))

    def describe(self, summaries: Tensor) -> Tensor:
        return ((summaries - self.centre) @ self.projection / BYTE_STEP).clamp(-127, 127)

    def kernel(self, first: Tensor, second: Tensor) -> Tensor:
        return torch.cdist(first.float(), second.float()).square_().div_(-self.reach).exp_()

    def familiarity(self, summaries: Tensor) -> Tensor:
        """How alike [V] each crop and its nearest examples are, from 0 to 1."""
        return self.kernel(self.describe(summaries), self.examples).topk(NEIGHBOURS).values.mean(1)

    def reconsidered(self, size: Tensor, familiarity: Tensor) -> Tensor:
        """The size [3], moved towards that of an ordinary car as far as the crops [V] are unfamiliar."""
        shift, slope = self.unfamiliar
        return size * (strangeness(familiarity).mean() * (shift + slope * (size.log() - self.average[:3]))).exp()

    def at(self, descriptors: Tensor) -> Tensor:
        """Log sizes, then shape codes."""
        return self.average + self.kernel(descriptors, self.examples) @ self.coefficients

    def forward(self, summaries: Tensor) -> tuple[Tensor, Tensor]:
        """Sizes [V, 3] and codes in the shape space [V, SHAPE_CODES]."""
        outputs = self.at(self.describe(summaries))
        return outputs[:, :3].exp(), outputs[:, 3:]
