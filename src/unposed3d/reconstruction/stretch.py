"""Measures how far a photo is squashed.

A crop is stretched until the car fills it, so it looks the same from a squashed photo, and only the stretch that it
needed differs. The regressor's examples say what stretch crops of that look need.
"""

from __future__ import annotations

import torch

from unposed3d.model.regressor import BYTE_STEP, summarize
from unposed3d.model.weights import Model
from unposed3d.reconstruction.encoding import Encoded

NEIGHBOURS, RIDGE = 400, 3e3
LENS_SCALE = 3  # by which `describe_lens` multiplies the log stretch


def excess_stretch(model: Model, encoded: Encoded) -> float:
    """The log of how much too wide the car of one crop is, by a linear regression among the examples most like it."""
    regressor = model.regressor
    examples = regressor.examples[regressor.coefficients.any(1)].float()
    if len(examples) < NEIGHBOURS:
        return 0.0
    own = regressor.describe(summarize(model.config, encoded.features, encoded.lenses))[0]  # the stretch is last
    near = examples[(examples - own)[:, :-1].norm(dim=1).topk(NEIGHBOURS, largest=False).indices]
    near, offset = near - near.mean(0), own - near.mean(0)
    looks, stretches = near[:, :-1], near[:, -1]
    slopes = torch.linalg.solve(looks.T @ looks + RIDGE * torch.eye(looks.shape[1]), looks.T @ stretches)
    return float((offset[-1] - offset[:-1] @ slopes) * BYTE_STEP / regressor.projection[-1, -1] / LENS_SCALE)
