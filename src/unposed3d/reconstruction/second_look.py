"""Brightens dark crops in which the network can't tell the front from the rear, and asks it again."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from unposed3d.model.weights import Model
from unposed3d.reconstruction.encoding import Encoded, encode
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.precision import autocast

SURE = 0.95  # the strength of a heading
READABLE = 0.4  # the brightness to which most of the car is lifted
STRONGEST_GAMMA = 0.4


def _brightened(shot: Shot) -> Shot:
    view = shot.view
    brightness = float(view.image.amax(0)[view.mask > 0.5].quantile(0.6).clamp(0.01, READABLE))
    gamma = max(STRONGEST_GAMMA, math.log(READABLE) / math.log(brightness))
    return replace(shot, view=replace(view, image=view.image.clamp_min(0) ** gamma))


def _heading_strength(model: Model, encoded: Encoded) -> Tensor:
    with autocast():
        return model.network.locate(encoded.features[:, None], encoded.lenses[:, None])[1][:, 0].norm(dim=-1)


def encode_carefully(model: Model, shots: Sequence[Shot], encoder: str | None) -> Encoded:
    encoded = encode(model, shots, encoder)
    strength = _heading_strength(model, encoded)
    unsure = (strength < SURE).nonzero()[:, 0]
    if len(unsure):
        again = encode(model, [_brightened(shots[number]) for number in unsure.tolist()], encoder)
        surer = _heading_strength(model, again) > strength[unsure]
        encoded.features[unsure[surer]] = again.features[surer]
        encoded.familiarity[unsure[surer]] = again.familiarity[surer]
    return encoded
