"""Painting people out of a photo: those in the car, in front of it and beside it."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor
from torchvision.ops import nms

from unposed3d.geometry.images import blur, luma, pixel_centres, resize
from unposed3d.photos.detector import Detection
from unposed3d.photos.pixels import boxes_meet, resize_bytes
from unposed3d.photos.regions import is_large_enough, tight_box
from unposed3d.photos.segmenter import INPUT_SIDE, segment_things
from unposed3d.photos.sighting import Sighting

FRINGE, FEATHER = 4, 1.0  # pixels of the segmenter's square around a person, for hair and blur
INSIDE = 0.5  # the share of an occupant's box that is on the car
LEAST_OUTLINE = 0.3  # of an occupant's box; with less, reflections have misled the segmenter
CROWN = 0.2  # of an occupant's height: the top of a head fades into the roof, and both models lose it
SAME_PERSON_IOU = 0.3
SHADOW_BIAS = 3.0  # how much more the fill takes from dark pixels, such as a cabin's, than from bright paint


def without_people(sighting: Sighting, people: Sequence[Detection], segmenter: str) -> Sighting:
    """Someone in front is also moved from the car's mask to what hides it. Occupants leave the mask as it is."""
    x0, y0, x1, y1 = window = sighting.surroundings
    people = [person for person in people if boxes_meet(person.box, window) and _is_plausible(person, sighting)]
    if not people:
        return sighting
    people = _without_echoes(people)
    outlines = segment_things(sighting.photo, window, [person.box for person in people], segmenter)
    places = pixel_centres(INPUT_SIDE, INPUT_SIDE) * torch.tensor([x1 - x0, y1 - y0]) / INPUT_SIDE
    car = resize(sighting.mask[None, y0:y1, x0:x1].float(), INPUT_SIDE, INPUT_SIDE)[0] > 0.5
    others, in_front = torch.zeros(2, INPUT_SIDE, INPUT_SIDE, dtype=torch.bool)
    for person, outline in zip(people, outlines, strict=True):
        left, top, right, bottom = person.box
        low, high = torch.tensor(person.box).view(2, 2) - torch.tensor([x0, y0])
        offsets = (2 * places - low - high) / (high - low)  # -1 to 1 over the box
        outline = outline & (offsets.abs() < 1.2).all(-1)  # the segmenter may take the whole window for its driver
        if person.stands_before(sighting.box) and boxes_meet(person.box, sighting.box):
            in_front |= _grown(outline)
        elif sighting.mask[top:bottom, left:right].float().mean() > INSIDE:
            is_whole = outline[(offsets.abs() < 1).all(-1)].float().mean() > LEAST_OUTLINE
            outline = outline if is_whole else outline | (offsets.norm(dim=-1) < 1)
            others |= _grown(_raised(outline, round(CROWN * (bottom - top) * INPUT_SIDE / (y1 - y0))))
        else:  # behind the car, whose edge stays crisp
            others |= outline | (_grown(outline) & ~car)

    pixels = sighting.photo.pixels.clone()
    _paint_out(pixels[:, y0:y1, x0:x1], in_front | others)
    sighting = replace(sighting, photo=replace(sighting.photo, pixels=pixels))
    if not in_front.any():
        return sighting
    hidden = torch.zeros_like(sighting.mask)
    hidden[y0:y1, x0:x1] = resize(in_front.float()[None], x1 - x0, y1 - y0)[0] > 0.5
    mask = sighting.mask & ~hidden
    if not is_large_enough(mask):
        return sighting
    hidden = hidden if sighting.hidden is None else hidden | sighting.hidden
    return replace(sighting, mask=mask, box=tight_box(mask), hidden=hidden)


def _is_plausible(person: Detection, sighting: Sighting) -> bool:
    """A doubtful person below the windows is a lamp or a grille."""
    return person.is_sure or person.box[1] + person.box[3] < sighting.box[1] + sighting.box[3]


def _without_echoes(people: list[Detection]) -> list[Detection]:
    """The detector surrounds each person with doubtful copies."""
    boxes = torch.tensor([person.box for person in people]).float()
    distinct = nms(boxes, torch.tensor([person.confidence for person in people]), SAME_PERSON_IOU).tolist()
    return [person for number, person in enumerate(people) if person.is_sure or number in distinct]


def _raised(region: Tensor, rows: int) -> Tensor:
    """With the `rows` above it."""
    return F.pad(region, (0, 0, 0, rows)).unfold(0, rows + 1, 1).any(-1)


def _grown(region: Tensor) -> Tensor:
    return torch.from_numpy(ndimage.maximum_filter(region.numpy(), 2 * FRINGE + 1))


def _paint_out(pixels: Tensor, hole: Tensor) -> None:
    """Fill a square `hole`, stretched over uint8 `pixels` [3, H, W], smoothly from around it."""
    height, width = pixels.shape[1:]
    image = resize_bytes(pixels, *hole.shape)[0]
    weight = ~hole * (-SHADOW_BIAS * luma(image)).exp()
    spread = _spread(F.avg_pool2d(torch.cat([image * weight, weight]), 4))
    fill = 255 * spread[:3] / spread[3:].clamp_min(1e-20)
    cover = (2 * blur(hole.float(), FEATHER)).clamp_max(1)[None]
    layers = resize(torch.cat([resize(fill, *hole.shape), cover]), width, height)
    pixels.copy_(pixels.float().lerp_(layers[:3], layers[3:]).round_())


def _spread(layers: Tensor) -> Tensor:
    """Weighted colours and weights [4, S, S], with each coarser copy added ever more faintly."""
    side = layers.shape[-1]
    if side == 1:
        return layers
    return layers + 0.3 * resize(_spread(F.avg_pool2d(layers, 2)), side, side)
