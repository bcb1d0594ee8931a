"""What the painter is shown of a car, and the real photo that it is scored against."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unposed3d.geometry.views import View
from unposed3d.photos import degrading
from unposed3d.photos.degrading import log_uniform
from unposed3d.training.augmentation import random_tint
from unposed3d.training.painter.cars import PainterCar

# Shares of pairs.
OTHER_PHOTOS, RETONED, KEPT_SHARP, HIDDEN, UNNOTICED, CUT_OFF, BLURRED = 0.7, 0.4, 0.22, 0.25, 0.3, 0.06, 0.15
SMALLEST_INPUT, LARGEST_SHARE = 36, 0.75  # a shrunk car's height: in pixels, and as a share of the target's
TARGET_HEIGHTS = (100, 190)  # pixels; in a larger target a patch would show too little of the car
LEAST_LEFT = 0.6  # of the car's pixels, once it is hidden or cut off


@dataclass(frozen=True)
class ToneCurve:
    power: float = 1.0
    gain: Tensor | float = 1.0

    def __call__(self, image: Tensor) -> Tensor:
        return (image.clamp_min(0) ** self.power * self.gain).clamp_max(1)


@dataclass(frozen=True)
class Pair:
    inputs: list[View]
    features: Tensor  # of the inputs, from before they were degraded
    target: View
    own: bool  # whether the target is the input's own photo
    curve: ToneCurve  # which all of them went through


def _obstructed(view: View) -> View:
    if random.random() < HIDDEN:
        hidden = degrading.partly_hidden(view)
        left = hidden.mask.sum() / view.mask.sum()
        if left > 0.85 and random.random() < UNNOTICED:  # a mask often takes in a post or a branch
            return replace(view, image=hidden.image)
        return hidden if left > LEAST_LEFT else view
    if random.random() < CUT_OFF and (cut := degrading.cut_off(view)).mask.sum() > LEAST_LEFT * view.mask.sum():
        return cut
    return view


def _degraded(view: View, height: float) -> View:
    view = _obstructed(view)
    if height < view.car_height and (small := degrading.shrunk(view, height)).mask.sum() > 50:
        view = degrading.blurred(small) if random.random() < BLURRED else small
        return degrading.compressed(view) if random.random() < 0.5 else view
    return view


def draw_pair(car: PainterCar, views: int) -> Pair:
    """Up to `views` inputs. The target is the sharper of two photos, and the inputs are mostly made coarser than it."""
    order = random.sample(range(len(car.photos)), len(car.photos))[: max(views, 2) + 1]
    photos = {number: car.photos[number].load() for number in order}
    target = max(order[:2], key=lambda number: photos[number].car_height)
    others = [number for number in order if number != target][:views]
    inputs = others if others and random.random() < OTHER_PHOTOS else [target]

    curve = ToneCurve(log_uniform(0.9, 1.6), random_tint() * log_uniform(0.6, 1.2))
    curve = curve if random.random() < RETONED else ToneCurve()
    photos = {number: replace(photos[number], image=curve(photos[number].image)) for number in {target, *inputs}}
    goal = photos[target].shrunk(log_uniform(*TARGET_HEIGHTS))
    tallest = max(SMALLEST_INPUT, LARGEST_SHARE * goal.car_height)
    sharp_share = KEPT_SHARP if inputs == [target] else 0.7
    height = torch.inf if random.random() < sharp_share else log_uniform(SMALLEST_INPUT, tallest)
    shown = [_degraded(photos[number], height) for number in inputs]
    return Pair(shown, car.features[inputs].float(), goal, inputs == [target], curve)
