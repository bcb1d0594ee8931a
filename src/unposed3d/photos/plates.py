"""Finding number plates in a photo, and making them blank."""

import math
from collections.abc import Sequence

import torch
from scipy import ndimage
from torch import Tensor

from unposed3d.geometry.images import luma, pixel_centres, resize
from unposed3d.photos.pixels import box_around, mean_side, resize_bytes
from unposed3d.photos.plate_network import BUNDLED, CAR_SIDE, COARSEST_STRIDE, STRIDE, PlateNetwork, load_plate_network
from unposed3d.photos.regions import Box
from unposed3d.runtime.devices import current_device

MARGIN = 0.04  # of the car's box, on each side
LOOKS = ((0.8, False), (1.0, True), (1.3, False))  # scales, and whether mirrored; their odds are averaged
LEAST_ODDS, SECOND_PLATE_ODDS = 0.6, 0.85  # at a plate's surest point; a car seldom shows two
# The odds at the edge of a sure plate. A doubtful one is outlined more widely, down to FAINT_ODDS.
EDGE_ODDS, DOUBT_POWER, FAINT_ODDS = 0.82, 4, 0.35
DIRECTIONS, LEAST_CORNER = 90, math.radians(45)  # that a plate's edges may run in, and the angle between them
FACE = 0.7  # of a plate's width and height: the part that is surely not its holder
MOST_INK = 0.4  # of the face; light pixels that take more are the ground


def blank_plates(pixels: Tensor, box: Sequence[float]) -> Tensor:
    """A copy of uint8 `pixels` [3, H, W] in which each plate in a car's `box` is filled with its ground colour."""
    blanked = pixels.clone()
    for corners in find_plates(pixels, box):
        (x0, y0, x1, y1), cover = plate_cover(corners, pixels)
        region = blanked[:, y0:y1, x0:x1]
        region.copy_(region.float().lerp(ground_color(pixels, corners).view(3, 1, 1), cover).round())
    return blanked


def find_plates(pixels: Tensor, box: Sequence[float]) -> list[Tensor]:
    """The corners [4, 2] of each plate in a car's `box` (x0, y0, x1, y1), clockwise from the top left."""
    x0, y0, x1, y1 = box_around(box, MARGIN, pixels)
    scale = CAR_SIDE * (1 + 2 * MARGIN) / mean_side((x0, y0, x1, y1))
    odds = plate_odds(load_plate_network(BUNDLED, current_device()), pixels[:, y0:y1, x0:x1], scale)
    cell = torch.tensor([(x1 - x0) / odds.shape[1], (y1 - y0) / odds.shape[0]])
    least_odds = min(float(odds.max()), SECOND_PLATE_ODDS)
    plates = [corners for peak, corners in outline_plates(odds) if peak >= least_odds]
    return [corners * cell + torch.tensor([x0, y0]) for corners in plates]


@torch.no_grad()
def plate_odds(network: PlateNetwork, crop: Tensor, scale: float) -> Tensor:
    """The odds [h, w] that each pixel of a uint8 `crop`, resized by `scale`, is a plate's."""
    height, width = (max(round(side * scale), STRIDE) for side in crop.shape[1:])
    odds = torch.zeros(1, height, width)
    for zoom, mirrored in LOOKS:
        size = (max(round(side * zoom / COARSEST_STRIDE), 1) * COARSEST_STRIDE for side in (width, height))
        image, axes = resize_bytes(crop, *size), [-1] * mirrored
        odds += resize(network(image.flip(axes))[0].flip(axes).sigmoid(), width, height)
    return odds[0] / len(LOOKS)


def outline_plates(odds: Tensor) -> list[tuple[float, Tensor]]:
    """The highest odds and the corners [4, 2] of each patch that may be a plate."""
    patches, _ = ndimage.label(odds.numpy() > FAINT_ODDS)
    plates = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(patches), 1):
        patch = odds[rows, columns] * torch.from_numpy(patches[rows, columns] == number)
        if (peak := float(patch.max())) >= LEAST_ODDS:
            points = (patch > EDGE_ODDS * peak**DOUBT_POWER).nonzero().flip(1) + torch.tensor(
                [columns.start, rows.start]
            )
            plates.append((peak, smallest_parallelogram(points + 0.5)))
    return plates


def smallest_parallelogram(centres: Tensor) -> Tensor:
    """Its corners [4, 2], clockwise from the top left, around the pixels with these centres [N, 2]."""
    angles = torch.arange(DIRECTIONS) * math.pi / DIRECTIONS - math.pi / 4
    normals = torch.stack([angles.cos(), angles.sin()], -1)
    low, high = (centres @ normals.T).aminmax(dim=0)
    low, high = low - 0.5, high + 0.5
    sines = (angles - angles[:, None]).sin()
    areas = torch.outer(high - low, high - low) / sines
    pair = list(divmod(int(areas.where(sines >= math.sin(LEAST_CORNER), torch.inf).argmin()), DIRECTIONS))
    (left, top), (right, bottom) = low[pair].tolist(), high[pair].tolist()
    return torch.tensor([[left, top], [right, top], [right, bottom], [left, bottom]]) @ normals[pair].inverse().T


def plate_cover(corners: Tensor, pixels: Tensor) -> tuple[Box, Tensor]:
    """The window of an image that a plate touches, and how much of each of its pixels [h, w] the plate covers."""
    x0, y0, x1, y1 = box_around(torch.cat([corners.amin(0) - 1, corners.amax(0) + 1]).tolist(), 0, pixels)
    to_square = ((corners[1:3] - corners[:2]) / 2).inverse()  # in which the plate runs from -1 to 1
    places = (pixel_centres(x1 - x0, y1 - y0) + torch.tensor([x0, y0]) - corners.mean(0)) @ to_square
    return (x0, y0, x1, y1), (((1 - places.abs()) / to_square.norm(dim=0)).amin(-1) + 0.5).clamp(0, 1)


def ground_color(pixels: Tensor, corners: Tensor) -> Tensor:
    """The RGB [3] behind a plate's lettering: that of its lightest pixels, or of its darkest if the ink is light."""
    (x0, y0, x1, y1), cover = plate_cover(corners.lerp(corners.mean(0), 1 - FACE), pixels)
    colors = pixels[:, y0:y1, x0:x1][:, cover >= cover.max()].float()
    brightness = luma(colors[..., None]).flatten()
    is_light = (brightness > brightness.mean()).float().mean() > MOST_INK
    purest = brightness.argsort(descending=bool(is_light))[: math.ceil(len(brightness) * MOST_INK)]
    return colors[:, purest].median(1).values
