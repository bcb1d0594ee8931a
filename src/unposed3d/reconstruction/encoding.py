"""Each shot's crop, as the frozen encoder describes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor

from unposed3d.geometry import Cameras
from unposed3d.model.camera_head import describe_lens
from unposed3d.model.crops import crop
from unposed3d.model.encoder import MASK_FEATURES, encode_crops, encoder_digest
from unposed3d.model.regressor import summarize
from unposed3d.model.weights import Model
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.errors import ModelError


@dataclass(frozen=True)
class Encoded:
    features: Tensor  # [V, tokens, C]
    crops: Cameras  # [V], posed relative to the photos' cameras
    lenses: Tensor  # [V, lens features]
    familiarity: Tensor  # [V], from 0 to 1: how much each crop looks like some that the model learned from

    def __getitem__(self, views: list[int]) -> Encoded:
        return Encoded(*(getattr(self, field.name)[views] for field in fields(self)))


def encode(model: Model, shots: Sequence[Shot], encoder: str | None = None) -> Encoded:
    """`encoder` is another place to find the model's own."""
    config, encoder = model.config, encoder or model.config.encoder
    crops = [crop(shot.view, config.crop_width, config.crop_height) for shot in shots]
    cameras = Cameras.stack([view.camera for view in crops])
    lenses = describe_lens(cameras, torch.tensor([shot.focal_known for shot in shots]))
    features = encode_crops(encoder, crops)
    other_width = features.shape[-1] != config.encoder_width + MASK_FEATURES
    if other_width or model.encoder_digest not in ("", encoder_digest(encoder)):
        raise ModelError(f"{encoder} is not the encoder that these weights were trained with")
    familiarity = torch.ones(len(shots))
    if config.surface:
        familiarity = model.regressor.familiarity(summarize(config, features, lenses))
    return Encoded(features, cameras, lenses, familiarity)
