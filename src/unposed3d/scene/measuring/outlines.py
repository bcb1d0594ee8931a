"""Which pixels a labelled object covers, when its label has no mask."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from unposed3d.geometry.boxes import UNIT_CORNERS, moved
from unposed3d.scene.world.boxes import Box
from unposed3d.scene.world.frames import Frame, RealObject
from unposed3d.scene.world.windows import Window

# A car as two blocks: the length and width of each, and the heights that it runs between, as shares of the box's.
BLOCKS = ((0.96, 0.96, 0.06, 0.6), (0.5, 0.75, 0.6, 0.98))
CORE = 0.85  # of those blocks, that is surely object whatever its design
FOOT = 0.15  # metres; a box's points below that may be road
SLACK = 0.15  # metres by which a label may miss its object's points
SMALLEST_VEHICLE = (2.2, 1.2)  # length and width
SMALLEST_SEGMENT = 8  # pixels a side


def is_vehicle(box: Box) -> bool:
    return all(side >= least for side, least in zip(box.size, SMALLEST_VEHICLE, strict=False))


def holds(thing: RealObject, points: Tensor) -> Tensor:
    """Which of the measured points lie on the object."""
    return thing.box.grown(SLACK, SLACK, SLACK).contains(points, above=FOOT)


def window_of(frame: Frame, thing: RealObject) -> Window:
    if thing.box_2d:
        return Window.around(torch.tensor(thing.box_2d).view(2, 2)) & frame.window
    return frame.window_of(thing.box.corners)


def outline(frame: Frame, thing: RealObject, window: Window) -> Tensor:
    """The object's pixels in `window`: its mask, or else the hull of a plain car and of its measured points."""
    if thing.mask is not None:
        return thing.mask[window.slices]
    blocks = torch.cat(
        [UNIT_CORNERS * torch.tensor([x, y, top - foot]) + torch.tensor([0, 0, foot]) for x, y, foot, top in BLOCKS]
    )
    scale = torch.tensor(thing.box.size) * (CORE if len(frame.points) else 1)
    points = torch.cat([moved(blocks * scale, thing.box.pose), frame.points[holds(thing, frame.points)]])
    return window.hull(frame.pixels_of(points)[0])


def with_masks(frame: Frame, cars: Sequence[Box]) -> Frame:
    """The frame with SAM 2's mask for each object that lacks one and stands in front of any of these cars."""
    objects = list(frame.objects)
    for number, thing in enumerate(objects):
        window = window_of(frame, thing)
        is_wanted = thing.mask is None and min(window.width, window.height) >= SMALLEST_SEGMENT
        if is_wanted and any(_hides(frame, thing.box, window, car) for car in cars):
            objects[number] = replace(thing, mask=_segment(frame, window))
    return frame if objects == list(frame.objects) else replace(frame, objects=tuple(objects))


def _hides(frame: Frame, box: Box, window: Window, car: Box) -> bool:
    rays = frame.rays(window & frame.window_of(car.corners))[::2, ::2]
    (near, far), (car_near, car_far) = box.crossing(frame.eye, rays), car.crossing(frame.eye, rays)
    return bool(((near < far) & (car_near < car_far) & (near < car_near)).any())


def _segment(frame: Frame, window: Window) -> Tensor | None:
    from unposed3d.photos import CarFinder, Photo
    from unposed3d.photos.segmenter import segment_vehicle

    mask, _ = segment_vehicle(Photo(frame.name, frame.image), window, (), str(CarFinder().segmenter))
    return mask if mask.any() else None
