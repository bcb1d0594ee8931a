"""What a detector is told about the cars, and about the real objects that they hide."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from unposed3d.asset.category import Category
from unposed3d.geometry.boxes import moved
from unposed3d.geometry.images import mask_box
from unposed3d.scene.cars.placed import PlacedCar
from unposed3d.scene.drawing.layers import Layer
from unposed3d.scene.measuring import outlines
from unposed3d.scene.world.boxes import Box
from unposed3d.scene.world.frames import Frame, RealObject
from unposed3d.scene.world.windows import Window

PARTLY, LARGELY = 0.05, 0.5  # the hidden shares at which KITTI's occlusion levels 1 and 2 start
ALREADY_HIDDEN = {0: 0.0, 1: 0.25, 2: 0.6}  # what each level is taken to mean

Box2d = tuple[float, float, float, float]  # x0, y0, x1, y1


def occlusion_level(hidden: float) -> int:
    return (hidden >= PARTLY) + (hidden >= LARGELY)


@dataclass(frozen=True, eq=False)
class CarLabel:
    number: int  # its value in the instance mask
    box: Box
    pose: Tensor = field(repr=False)  # [4, 4], from the vehicle frame to the world, with the ground's tilt
    box_2d: Box2d | None  # of the whole car, cut to the picture; None if it is outside
    visible_box: Box2d | None  # of the part that shows
    truncation: float  # the share of its 2D box that is outside the picture
    hidden: float  # the share of the rest that is behind something
    lidar_points: int
    category: Category

    @property
    def occlusion(self) -> int:
        return occlusion_level(self.hidden)


@dataclass(frozen=True, eq=False)
class ObjectLabel:
    thing: RealObject  # with its occlusion brought up to date
    hidden: float  # the share of it that the cars cover


def label_car(car: PlacedCar, frame: Frame, layer: Layer | None, shown: Tensor | None, lidar_points: int) -> CarLabel:
    """`shown` [h, w] is the share of each of the layer's pixels that nothing hides."""
    if layer is None or shown is None or not (solid := layer.alpha > 0.5).any():
        return CarLabel(car.number, car.box, car.pose, None, None, 1.0, 0.0, lidar_points, car.vehicle.category)
    pixels, ahead = frame.pixels_of(moved(car.hull_points, car.pose))
    whole = Window.around(pixels[ahead])
    truncation = 1 - (whole & frame.window).area / max(whole.area, 1)
    boxes = (_box_of(mask, layer.window) for mask in (solid, solid & (shown > 0.5)))
    return CarLabel(
        car.number,
        car.box,
        car.pose,
        next(boxes),
        next(boxes),
        truncation,
        1 - float(shown[solid].mean()),
        lidar_points,
        car.vehicle.category,
    )


def _box_of(mask: Tensor, window: Window) -> Box2d | None:
    if not mask.any():
        return None
    x0, y0, x1, y1 = (mask_box(mask) + torch.tensor(window[:2]).repeat(2)).tolist()
    return x0, y0, x1, y1


def label_object(thing: RealObject, frame: Frame, instances: Tensor, distance: Tensor) -> ObjectLabel:
    """`instances` and `distance` [H, W] say where the cars show, and how far away."""
    window = outlines.window_of(frame, thing)
    if not (window.area and (cars := instances[window.slices] > 0).any()):
        return ObjectLabel(thing, 0.0)
    shape = outlines.outline(frame, thing, window)
    nearer = distance[window.slices] < thing.box.crossing(frame.eye, frame.rays(window))[0]
    hidden = float((shape & cars & nearer).sum() / shape.sum().clamp_min(1))
    if hidden < PARTLY or thing.occlusion not in ALREADY_HIDDEN:
        return ObjectLabel(thing, hidden)
    level = occlusion_level(1 - (1 - ALREADY_HIDDEN[thing.occlusion]) * (1 - hidden))
    return ObjectLabel(replace(thing, occlusion=level), hidden)
