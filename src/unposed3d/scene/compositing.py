"""Putting posed cars into one frame: its picture, masks, depth, lidar and labels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

import torch
from PIL import Image
from torch import Tensor

from unposed3d.scene.cars.placed import PlacedCar
from unposed3d.scene.drawing.layers import Layer, draw
from unposed3d.scene.drawing.shadows import shaded, shadow_of
from unposed3d.scene.labels import CarLabel, ObjectLabel, label_car, label_object
from unposed3d.scene.lidar.scanning import scan
from unposed3d.scene.measuring.camera_response import CameraResponse
from unposed3d.scene.measuring.daylight import Daylight
from unposed3d.scene.measuring.surroundings import Surroundings
from unposed3d.scene.world.frames import Frame, Sweep
from unposed3d.scene.world.windows import Window


@dataclass(frozen=True, eq=False)
class Composite:
    """A frame with the cars in it."""

    frame: Frame  # as it was before
    pixels: Tensor = field(repr=False)  # [3, H, W], uint8
    instances: Tensor = field(repr=False)  # [H, W], uint8: the number of the car that shows, or 0
    distance: Tensor = field(repr=False)  # [H, W], metres from the camera; infinite where unknown
    cars: tuple[CarLabel, ...]
    objects: tuple[ObjectLabel, ...]  # in the order of the frame's
    sweep: Sweep | None = None
    point_instances: Tensor | None = field(default=None, repr=False)  # the number of each lidar point's car, or 0

    @cached_property
    def image(self) -> Image.Image:
        return Image.fromarray(self.pixels.permute(1, 2, 0).contiguous().numpy())

    @property
    def depth(self) -> Tensor:
        """Camera z [H, W] in metres; 0 where unknown."""
        return (self.distance * self.frame.camera_rays(self.frame.window)[..., 2]).nan_to_num(0, 0, 0).clamp_min(0)


def compose(
    surroundings: Surroundings, cars: Sequence[PlacedCar], daylight: Daylight, look: CameraResponse, seed: int
) -> Composite:
    frame, generator = surroundings.frame, torch.Generator().manual_seed(seed)
    layers = {car.number: layer for car in cars if (layer := draw(car, surroundings, look))}
    shadows = [shadow for car in cars if (shadow := shadow_of(car.vehicle, car.pose, surroundings, daylight))]
    drawn = list(layers.values())
    shown = {number: _unhidden(layer, drawn, attrgetter("alpha")) for number, layer in layers.items()}
    pixels, distance = frame.image.clone(), surroundings.distance.clone()
    instances = torch.zeros_like(pixels[0])

    if windows := [layer.window for layer in layers.values()] + [shadow.window for shadow in shadows]:
        changed = Window.around(torch.tensor(windows).view(-1, 2).float())
        before = frame.image[changed.slices] / 255
        image = shaded(before, shadows, changed, daylight).maximum(before.clamp_max(look.black))
        cover, paint = torch.zeros_like(image[0]), torch.zeros_like(image)
        for number, layer in layers.items():
            through, here = _unhidden(layer, drawn, attrgetter("opacity")), layer.window.inside(changed)
            cover[here] += layer.opacity * through
            paint[here] += look.recorded(layer.color, layer.opacity, generator) * through
            is_car = layer.alpha * shown[number] > 0.5
            instances[layer.window.slices].masked_fill_(is_car, number)
            distance[layer.window.slices] = layer.distance.where(is_car, distance[layer.window.slices])
        pixels[changed.slices] = paint.addcmul_(image, 1 - cover).mul_(255).clamp_(0, 255).round_().byte()

    sweep, owners = scan(frame.sweep, cars, frame.objects, generator) if frame.sweep else (None, None)
    counts = [0 if owners is None else int((owners == car.number).sum()) for car in cars]
    labels = tuple(
        label_car(car, frame, layers.get(car.number), shown.get(car.number), count)
        for car, count in zip(cars, counts, strict=True)
    )
    objects = tuple(label_object(thing, frame, instances, distance) for thing in frame.objects)
    return Composite(frame, pixels, instances, distance, labels, objects, sweep, owners)


def _unhidden(layer: Layer, others: Sequence[Layer], cover_of: Callable[[Layer], Tensor]) -> Tensor:
    """The share of each of a layer's pixels that neither the scene nor another car hides."""
    shown = layer.openness.clone()
    for number, other in enumerate(others):
        if other is not layer and (shared := layer.window & other.window).area:
            here, there = shared.inside(layer.window), shared.inside(other.window)
            is_nearer = torch.le if number < others.index(layer) else torch.lt  # a tie goes to the first
            shown[here] *= 1 - cover_of(other)[there] * is_nearer(other.distance[there], layer.distance[here])
    return shown
