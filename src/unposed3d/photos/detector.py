"""Finding the boxes of vehicles, of people, and of what may stand in front of them, with DETR."""

import functools
import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert, nms

from unposed3d.geometry.images import imagenet_normalized
from unposed3d.photos.photo import Photo
from unposed3d.photos.pixels import box_around, mean_side, resize_bytes
from unposed3d.photos.regions import MIN_SIDE, Box, clip_box
from unposed3d.runtime.devices import current_device, room_on, run_on
from unposed3d.runtime.errors import ModelError
from unposed3d.runtime.precision import fast_dtype

VEHICLE_LABELS = ("car", "truck", "bus")  # summed, because one vehicle's odds are split among them
ROAD_TRAFFIC = ("bus", "motorcycle", "bicycle")
OTHER_TRAFFIC = (*ROAD_TRAFFIC, "train", "boat", "airplane")
# DETR learned from level photos. A car that is rolled, very close or seen from above passes for another glossy box.
LOOKALIKES = ("train", "boat", "airplane", "cell phone", "suitcase", "parking meter", "traffic light", "toaster")
SURE = 0.9  # large vans get some of a bus's odds, and pickups some of a car's
# Input sizes, as the side of a square of equal area. The second is tried if the first finds nothing.
INPUT_SIDES = (416, 800)
CONTEXT, CONTEXT_SIDE = 0.5, 320  # around a given box: its share added on each side, and the input size
PEOPLE_SIDE, MOST_ENLARGED = 288, 1.25  # the input size for a car's surroundings
OCCUPANT_SIDE = 200  # of a car in the input, from which its occupants are found
STRIDE = 32
MIN_CONFIDENCE = 0.7
MIN_PERSON_CONFIDENCE = 0.35  # someone behind glass is seldom sure, and is worse to miss than to imagine
DUPLICATE_IOU = 0.7
OFF_CENTRE_PENALTY = 0.7  # the prominence a vehicle loses half a frame from the centre
# How far above the car's lowest point the foot of something in front of it may be, in heights of the car.
CAR_FOOT_SLACK, FOOT_SLACK = -0.03, 0.2
BATCH_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Detection:
    box: Box
    prominence: float  # its share of the frame, lowered for doubt and for distance from the centre
    kind: str = "car"  # pickups and vans too; else the detector's own label
    surely_car: bool = False  # and no lorry or tractor
    confidence: float = 1.0

    @property
    def is_sure(self) -> bool:
        return self.confidence >= MIN_CONFIDENCE

    def stands_before(self, car: Box) -> bool:
        """Nearer things meet the ground lower in the picture. A driver, seen through the glass, doesn't."""
        _, top, _, bottom = car
        return self.box[3] > bottom - (CAR_FOOT_SLACK if self.kind == "car" else FOOT_SLACK) * (bottom - top)


def detect_objects(photo: Photo, model: str) -> list[Detection]:
    """The objects in a photo, the most prominent first."""
    network = _load(model, current_device())
    looks = []
    for side in INPUT_SIDES:
        looks.append(sorted(_detect(network, photo, side), key=lambda detection: -detection.prominence))
        if any(found.kind in ("car", *OTHER_TRAFFIC) for found in looks[-1]):
            return looks[-1]
    return looks[0]


def detect_around(photo: Photo, box: Box, model: str) -> list[Detection]:
    """The objects in and near a box, however small it is in its photo."""
    return detect_within(photo, box_around(box, CONTEXT, photo.pixels), CONTEXT_SIDE, model)


def detect_people(photo: Photo, window: Box, model: str) -> list[Detection]:
    """The people in a window around a car, from near enough to see who sits in it."""
    side = min(PEOPLE_SIDE, round(MOST_ENLARGED * mean_side(window)))
    return [found for found in detect_within(photo, window, side, model) if found.kind == "person"]


def shows_occupants(photo: Photo, car: Box, by_box: bool) -> bool:
    """Whether `detect_around`, or else `detect_objects`, saw a car about as well as `detect_people` would."""
    window = box_around(car, CONTEXT, photo.pixels) if by_box else (0, 0, photo.width, photo.height)
    scale = (CONTEXT_SIDE if by_box else INPUT_SIDES[0]) / mean_side(window)
    return scale >= 1 or scale * mean_side(car) >= OCCUPANT_SIDE


@functools.cache
def why_unavailable(model: str) -> str:
    """Why the detector can't be loaded, if it can't. Offline, asking anew would wait for the connection each time."""
    try:
        _load(model, current_device())
    except ModelError as error:
        return str(error)
    return ""


def detect_within(photo: Photo, window: Box, side: int, model: str) -> list[Detection]:
    """The objects in a window of the photo, resized to the area of a square with that `side`."""
    x0, y0, x1, y1 = window
    detections = _detect(_load(model, current_device()), Photo(photo.name, photo.pixels[:, y0:y1, x0:x1]), side)
    return [
        replace(found, box=(found.box[0] + x0, found.box[1] + y0, found.box[2] + x0, found.box[3] + y0))
        for found in detections
    ]


@torch.no_grad()
def _detect(network: Any, photo: Photo, side: int) -> list[Detection]:
    scale = side / math.sqrt(photo.width * photo.height)
    height, width = (max(round(n * scale / STRIDE), 1) * STRIDE for n in (photo.height, photo.width))
    image = imagenet_normalized(resize_bytes(photo.pixels, width, height))
    logits, shares = run_on(network.device, _predict, image, network)

    confidence, kinds, surely_car = _classify(network, logits.float().softmax(-1))
    centres, sizes = shares.split(2, -1)  # [Q, 2] each, as shares of the frame
    centrality = 1 - OFF_CENTRE_PENALTY * 2 * (centres - 0.5).norm(dim=-1).clamp_max(0.5)
    prominence = confidence * sizes.prod(-1) * centrality
    least = [MIN_PERSON_CONFIDENCE if kind == "person" else MIN_CONFIDENCE for kind in kinds]
    frame = torch.tensor([photo.width, photo.height])
    boxes = box_convert(shares, "cxcywh", "xyxy") * frame.repeat(2)
    return [
        Detection(
            clip_box(boxes[query].tolist(), photo.width, photo.height),
            float(prominence[query]),
            kinds[query],
            bool(surely_car[query]),
            float(confidence[query]),
        )
        for query in nms(boxes, confidence, DUPLICATE_IOU)
        if confidence[query] >= least[query] and (sizes[query] * frame).min() >= MIN_SIDE
    ]


def _predict(image: Tensor, network: Any) -> tuple[Tensor, Tensor]:
    """Each query's logits, and its box as a centre and a size."""
    output = network(image.to(fast_dtype(image.device), memory_format=torch.channels_last))
    return output.logits[0], output.pred_boxes[0]


def _classify(network: Any, odds: Tensor) -> tuple[Tensor, list[str], Tensor]:
    """Each query's confidence, kind, and whether it is surely a car. The last of its `odds` is for nothing."""
    best, classes = odds[:, :-1].max(-1)
    vehicle = odds[:, _vehicle_classes(network)].sum(-1)
    labels = [network.config.id2label.get(index, "") for index in classes.tolist()]
    surely_bus, surely_car = (
        torch.tensor([label == kind for label in labels]) & (best > SURE) for kind in ("bus", "car")
    )
    is_car = (vehicle >= best) & ~surely_bus
    kinds = ["car" if car else label for car, label in zip(is_car, labels, strict=True)]
    return best.maximum(vehicle), kinds, surely_car


def _vehicle_classes(network: Any) -> list[int]:
    return [index for index, label in network.config.id2label.items() if label in VEHICLE_LABELS]


@functools.cache
def _load(model: str, device: torch.device) -> Any:
    from transformers import DetrForObjectDetection  # takes seconds

    from unposed3d.runtime.hub import load_pretrained

    network = load_pretrained(DetrForObjectDetection, model).requires_grad_(False)
    if not _vehicle_classes(network):
        raise ModelError(f"the detector {model} has none of the classes {', '.join(VEHICLE_LABELS)}")
    _fold_batch_norms(network.model.backbone)
    with room_on(device):
        network.to(device, fast_dtype(device), memory_format=torch.channels_last)
    # bfloat16 would round boxes to 1/256 of the frame.
    network.bbox_predictor.float().register_forward_pre_hook(lambda _, inputs: inputs[0].float())
    return network


def _fold_batch_norms(backbone: nn.Module) -> None:
    """Merge each frozen batch norm into the convolution before it, which saves passes over memory."""
    for parent in list(backbone.modules()):
        children: list[tuple[str, Any]] = list(parent.named_children())
        for (_, conv), (name, norm) in itertools.pairwise(children):
            if isinstance(conv, nn.Conv2d) and hasattr(norm, "running_var"):
                statistics = norm.running_mean, norm.running_var, BATCH_NORM_EPSILON
                conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(
                    conv.weight, conv.bias, *statistics, norm.weight, norm.bias
                )
                setattr(parent, name, nn.Identity())
