"""The frozen image encoder."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import Dinov2Model

from unposed3d.geometry.images import imagenet_normalized
from unposed3d.geometry.views import View
from unposed3d.runtime.devices import current_device, room_on, run_on
from unposed3d.runtime.digests import digest
from unposed3d.runtime.hub import load_pretrained
from unposed3d.runtime.precision import fast_dtype

PATCH = 14
MASK_FEATURES = (PATCH // 2) ** 2


@cache
def _dinov2(name: str, device: torch.device) -> nn.Module:
    network = load_pretrained(Dinov2Model, name, dtype=fast_dtype(device), attn_implementation="eager")
    with room_on(device):
        return network.to(device).eval()


@cache
def encoder_digest(name: str) -> str:
    """Tells one trained DINOv2 from another by its norms' gains, whatever the precision that it runs in."""
    norms = (layer for layer in _dinov2(name, current_device()).modules() if isinstance(layer, nn.LayerNorm))
    return digest(sorted(digest(norm.weight.detach().bfloat16().float().cpu()) for norm in norms))


@torch.no_grad()
def encode_images(encoder: str, images: Tensor) -> Tensor:
    """The class token, then the patch tokens [B, 1 + patches, C], of RGB images [B, 3, H, W]."""
    device = current_device()
    network, images = _dinov2(encoder, device), imagenet_normalized(images).to(fast_dtype(device))
    return run_on(device, lambda images: network(images).last_hidden_state.float(), images)


def encode_crops(encoder: str, crops: Sequence[View]) -> Tensor:
    """Each crop's tokens, followed by that patch of its mask: [V, 1 + patches, C + MASK_FEATURES]."""
    tokens = encode_images(encoder, torch.stack([crop.on_white() for crop in crops]))
    masks = F.avg_pool2d(torch.stack([crop.mask for crop in crops])[:, None], 2)
    patches = F.pixel_unshuffle(2 * masks - 1, PATCH // 2).flatten(2).mT
    return torch.cat([tokens, F.pad(patches, (0, 0, 1, 0))], -1)
