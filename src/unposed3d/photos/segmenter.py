"""From a vehicle's box to its mask, with SAM 2."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry.images import imagenet_normalized
from unposed3d.photos.outline import keep_solid_body, snap_to_edges
from unposed3d.photos.photo import Photo
from unposed3d.photos.pixels import resize_bytes
from unposed3d.photos.regions import Box, clip_box
from unposed3d.runtime.devices import current_device, run_on
from unposed3d.runtime.precision import fast_dtype

INPUT_SIDE = 512  # the car's crop is stretched to this square, which spends no pixels on sky or road
FEATURE_STRIDES = (4, 8, 16)
CROP_MARGIN = 0.1  # of the box, on each side
MOST_COVERED = 0.5  # of the car; an object that takes more of its pixels is the car itself, detected twice
LOGIT_THRESHOLD = -0.25  # at 0, outlines lie about 0.3 px inside the true ones


@torch.no_grad()
def segment_vehicle(photo: Photo, box: Box, in_front: Sequence[Box], model: str) -> tuple[Tensor, Tensor]:
    """Bool masks [H, W] of the object in `box`, which may be empty, and of those `in_front`, where they are near it."""
    corners = torch.tensor(box).view(2, 2)
    margin = CROP_MARGIN * (corners - corners.flip(0))
    x0, y0, x1, y1 = clip_box((corners + margin).flatten().tolist(), photo.width, photo.height)
    image = resize_bytes(photo.pixels[:, y0:y1, x0:x1], INPUT_SIDE, INPUT_SIDE)
    prompts = (torch.tensor([box, *in_front]).view(-1, 2, 2) - torch.tensor([x0, y0])) / torch.tensor(
        [x1 - x0, y1 - y0]
    )
    device = current_device()
    logits = run_on(device, _predict_logits, _load(model, device), image, prompts.clamp(0, 1) * INPUT_SIDE)
    car, others = logits[:1], logits[1:] > 0
    is_apart = (others & (car > 0)).sum((1, 2, 3)) < MOST_COVERED * (car > 0).sum()
    cover = others[is_apart].any(0, keepdim=True)
    coverage = keep_solid_body(snap_to_edges((car - LOGIT_THRESHOLD).sigmoid(), image), cover)

    masks = torch.zeros(2, photo.height, photo.width, dtype=torch.bool)
    shrinking = min(y1 - y0, x1 - x0) < INPUT_SIDE
    layers = torch.cat([coverage, cover], 1) if cover.any() else coverage
    layers = F.interpolate(layers, (y1 - y0, x1 - x0), mode="bilinear", antialias=shrinking)[0]
    masks[: len(layers), y0:y1, x0:x1] = layers > 0.5
    return masks[0], masks[1]


def _predict_logits(network: Any, image: Tensor, prompts: Tensor) -> Tensor:
    """Mask logits [N, 1, S, S] for an image [1, 3, S, S] and N boxes in its pixels. The first gets more care."""
    embeddings = network.get_image_embeddings(imagenet_normalized(image).to(fast_dtype(image.device)))
    decode = functools.partial(
        network, image_embeddings=[level.float() for level in embeddings], multimask_output=False
    )
    boxes = prompts.view(1, -1, 4)
    drafts = decode(input_boxes=boxes).pred_masks[0]
    first = decode(input_boxes=boxes[:, :1], input_masks=drafts[:1]).pred_masks[0]  # SAM improves on its own answer
    return F.interpolate(torch.cat([first, drafts[1:]]), image.shape[-2:], mode="bilinear")


@functools.cache
def _load(model: str, device: torch.device) -> Any:
    from transformers import Sam2Config, Sam2Model  # takes seconds, and given masks don't need it

    from unposed3d.runtime.hub import load_pretrained

    config = load_pretrained(Sam2Config, model)
    config.prompt_encoder_config.image_size = INPUT_SIDE
    config.vision_config.backbone_feature_sizes = [[INPUT_SIDE // stride] * 2 for stride in FEATURE_STRIDES]
    network = load_pretrained(Sam2Model, model, config=config).to(device)
    # Only what computes image embeddings; the light decoder stays in float32, for exact prompts.
    for part in (network.vision_encoder, network.mask_decoder.conv_s0, network.mask_decoder.conv_s1):
        part.to(fast_dtype(device))
    positions = network.vision_encoder.neck.position_encoding
    positions.forward = functools.cache(positions.forward)  # depends only on sizes, which never change
    return network
