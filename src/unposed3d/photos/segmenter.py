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
from unposed3d.photos.pixels import box_around, resize_bytes
from unposed3d.photos.regions import Box
from unposed3d.runtime.devices import current_device, room_on, run_on
from unposed3d.runtime.precision import fast_dtype

INPUT_SIDE = 512  # the car's crop is stretched to this square, which spends no pixels on sky or road
FEATURE_STRIDES = (4, 8, 16)
CROP_MARGIN = 0.1  # of the box, on each side
MOST_COVERED = 0.5  # of the car; an object that takes more of its pixels is the car itself, detected twice
LOGIT_THRESHOLD = -0.25  # at 0, outlines lie about 0.3 px inside the true ones


@torch.no_grad()
def segment_vehicle(photo: Photo, box: Box, in_front: Sequence[Box], model: str) -> tuple[Tensor, Tensor]:
    """Bool masks [H, W] of the object in `box`, which may be empty, and of those `in_front`, where they are near it."""
    x0, y0, x1, y1 = window = box_around(box, CROP_MARGIN, photo.pixels)
    image, logits = _look(photo, window, [box, *in_front], model)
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


@torch.no_grad()
def segment_things(photo: Photo, window: Box, boxes: Sequence[Box], model: str) -> Tensor:
    """Bool masks [N, S, S] of the objects in `boxes`, over the photo's `window` stretched to a square."""
    return _look(photo, window, boxes, model)[1][:, 0] > 0


def _look(photo: Photo, window: Box, boxes: Sequence[Box], model: str) -> tuple[Tensor, Tensor]:
    """The window as a square image [1, 3, S, S], and each box's mask logits [N, 1, S, S] on it."""
    x0, y0, x1, y1 = window
    image = resize_bytes(photo.pixels[:, y0:y1, x0:x1], INPUT_SIDE, INPUT_SIDE)
    prompts = (torch.tensor(boxes).view(-1, 2, 2) - torch.tensor([x0, y0])) / torch.tensor([x1 - x0, y1 - y0])
    device = current_device()
    network = load_segmenter(model, device)
    return image, run_on(device, _predict_logits, network, image, prompts.clamp(0, 1) * INPUT_SIDE)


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
def load_segmenter(model: str, device: torch.device) -> Any:
    from transformers import Sam2Config, Sam2Model  # takes seconds, and given masks seldom need it

    from unposed3d.runtime.hub import load_pretrained

    config = load_pretrained(Sam2Config, model)
    config.prompt_encoder_config.image_size = INPUT_SIDE
    config.vision_config.backbone_feature_sizes = [[INPUT_SIDE // stride] * 2 for stride in FEATURE_STRIDES]
    with room_on(device):
        network = load_pretrained(Sam2Model, model, config=config).to(device)
    # Only what computes image embeddings; the light decoder stays in float32, for exact prompts.
    for part in (network.vision_encoder, network.mask_decoder.conv_s0, network.mask_decoder.conv_s1):
        part.to(fast_dtype(device))
    positions = network.vision_encoder.neck.position_encoding
    positions.forward = functools.cache(positions.forward)  # depends only on sizes, which never change
    return network
