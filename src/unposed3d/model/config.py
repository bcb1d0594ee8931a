"""The sizes of the networks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import msgspec

Size = Annotated[int, msgspec.Meta(ge=1)]
Count = Annotated[int, msgspec.Meta(ge=0)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


@dataclass(frozen=True)
class ModelConfig:
    """The defaults are the bundled size."""

    encoder: str = "facebook/dinov2-small"
    """The frozen DINOv2, by name or folder."""
    encoder_width: Size = 384
    """The width of that encoder's tokens."""
    crop_width: Size = 224
    """Pixels across the crop that the encoder sees; a multiple of 14."""
    crop_height: Size = 140
    """Pixels down that crop; a multiple of 14."""
    width: Size = 192
    """The width of every trained token."""
    heads: Size = 3
    """Attention heads."""
    aggregator_blocks: Size = 2
    """Pairs of attention within a view and across views."""
    geometry_blocks: Size = 2
    """Blocks that place the structure tokens."""
    texture_blocks: Size = 2
    """Blocks that colour them."""
    sh_degree: Count = 0
    """The degree of the Gaussians' spherical harmonics."""
    surface: bool = True
    """Our additions: tokens tied to the shared surface, mirror symmetry, mask patches and the painter."""
    free_tokens: Size = 1024
    """Structure tokens, when `surface` is off."""
    free_group: Size = 32
    """Gaussians per token, when `surface` is off."""
    painter_widths: tuple[Size, Size, Size, Size] = (32, 64, 128, 192)
    """The painter's channels at 1/2, 1/4, 1/8 and 1/16 of the atlas's size."""
    painter_blocks: Size = 3
    """Attention blocks at the painter's coarsest level."""
    regressor_examples: Size = 13_000
    """Crops that the size and shape regressor keeps."""
    least_familiarity: Amount = 0.0
    """Crops that are less like the regressor's examples than this are refused as not being of a car."""
    archetypes: Size = 24
    """Generic cars that lend their looks to unseen sides."""


PAPER = ModelConfig(
    encoder="facebook/dinov2-base",
    encoder_width=768,
    crop_height=224,
    width=768,
    heads=12,
    aggregator_blocks=6,
    geometry_blocks=5,
    texture_blocks=10,
    sh_degree=1,
    surface=False,
)
