"""Gives each wheel a round, centred face: the rim as photographed, in a clean tyre.

A steered wheel, or a fit that is a few centimetres off, would leave an oval rim with a piece of wing beside it. So each
rim's ellipse is looked for in the photo, and mapped onto the wheel. Where none is found, a stock wheel stands in.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import Shape, grid
from unposed3d.body.surface import WHEEL_TEXELS, wheel_chart, wheel_reach
from unposed3d.body.wheels import GOOD_ENOUGH, in_tyre, stock_wheel
from unposed3d.geometry.images import blur, luma, pixel_centres, ramp, sample
from unposed3d.geometry.views import View
from unposed3d.reconstruction.shape.camera_corrections import metres_per_pixel

# An ellipse is its centre's x and z, its half height, the log of its width over its height, and its shear. Lengths are
# in radii of the fitted wheel.
USUAL = torch.tensor([0, 0, 0.68, 0, 0])
SPREAD = torch.tensor([0.2, 0.11, 0.09, 0.2, 0.1])
SEARCH = (13, 9, 9, 7, 1)  # values tried of each, within 2 spreads
NARROWINGS = (0.25, 0.2, 0.12, 0.06, 0.03)  # steps in spreads
STRAYING_COST = 0.018
PATCH_REACH, PATCH_PIXELS = 1.8, 96
RINGS = torch.tensor([0.94, 1.07, 1.17])  # the rim's lip, then its tyre, in radii of the rim
ROUGH_POINTS, FINE_POINTS = 16, 32  # around each ring
CLEAR_CONTRAST = 0.06  # between square roots of brightness
FOUND = (0.2, 0.7)  # from the fit of an ellipse that is surely chance, to that of a sure rim
LEGIBLE_PIXELS = (9, 30)  # across a rim
LEGIBLE_FACING = (0.2, 0.6)
LEAST_MERIT = 0.13
VIEWS_TRIED = 2  # for each wheel
RIM_SIZES = (0.56, 0.82)
TYRE_TONES = (0.03, 0.22)


@dataclass(frozen=True)
class WheelSight:
    """One wheel's plane, as one photo shows it."""

    view: View
    hub: Tensor  # [3]; its height is the wheel's radius

    @property
    def facing(self) -> float:
        return float(self.view.camera.facing(self.hub, torch.tensor([0, self.hub[1].sign(), 0])))

    def read(self, layers: Tensor, places: Tensor) -> Tensor:
        """The view's `layers` [C, H, W] at x and z `places` [..., 2]."""
        points = self.hub + self.hub[2] * F.pad(places, (0, 1))[..., [0, 2, 1]]
        pixels = self.view.camera.project(points.view(-1, 3))[0]
        return sample(layers, pixels.view(places.shape), "zeros")


@dataclass(frozen=True)
class Face:
    picture: Tensor  # [3, texels, texels]
    merit: float  # from 0 to 1


def _onto(ellipses: Tensor, circle: Tensor) -> Tensor:
    """Places [K, N, 2] on `ellipses` [K, 5], from places [N, 2] on the unit circle."""
    x, z, radius, log_aspect, shear = ellipses.T[..., None]
    across, up = circle.T
    return torch.stack([x + radius * log_aspect.exp() * across, z + radius * (up + shear * across)], -1)


def _fits(tone: Tensor, ellipses: Tensor, points: int) -> Tensor:
    """How much each ellipse [K, 5] looks like a bright lip inside an even, dark ring. At most 1."""
    angle = torch.arange(points) * math.tau / points
    circles = (RINGS[:, None, None] * torch.stack([angle.cos(), angle.sin()], -1)).flatten(0, 1)
    pixels = (_onto(ellipses, circles) / PATCH_REACH + 1) * PATCH_PIXELS / 2
    lip, inner, outer = sample(tone, pixels)[0].unflatten(1, (len(RINGS), -1)).unbind(1)
    roughness = ((inner - outer).abs() + (inner - inner.roll(1, 1)).abs()).mean(1)
    return ((lip - inner) / CLEAR_CONTRAST).tanh().mean(1) - 0.25 * roughness / CLEAR_CONTRAST


def find_rim(sight: WheelSight) -> tuple[Tensor, float]:
    """The likeliest ellipse, and how well it fits."""
    places = PATCH_REACH * (2 * pixel_centres(PATCH_PIXELS, PATCH_PIXELS) / PATCH_PIXELS - 1)
    tone = blur(sight.read(luma(sight.view.image).clamp_min(0).sqrt(), places), 0.7)

    def best(strays: Tensor, points: int) -> Tensor:
        return strays[(_fits(tone, USUAL + SPREAD * strays, points) - STRAYING_COST * strays.square().sum(1)).argmax()]

    stray = best(torch.cartesian_prod(*(torch.linspace(-2, 2, count) * (count > 1) for count in SEARCH)), ROUGH_POINTS)
    for step in NARROWINGS:
        stray = best(stray + step * torch.cartesian_prod(*[torch.tensor([-1.0, 0, 1])] * len(USUAL)), FINE_POINTS)
    ellipse = USUAL + SPREAD * stray
    return ellipse, float(_fits(tone, ellipse[None], FINE_POINTS))


def _photographed(sight: WheelSight, texels: int) -> Face:
    ellipse, fit = find_rim(sight)
    rim = float(ellipse[2].clamp(*RIM_SIZES))
    circle, reach = wheel_chart(texels)[..., ::2] / rim, wheel_reach(texels)
    layers = sight.read(sight.view.layers[:4], _onto(ellipse[None], circle.flatten(0, 1)).view(circle.shape))
    picture, shown = layers[:3], layers[3, reach < rim].mean()
    tyre = luma(picture)[0, (reach > 1.05 * rim) & (reach < 1.18 * rim)].median().clamp(*TYRE_TONES)

    facing = sight.facing * ellipse[3].exp()  # a steered wheel faces the camera more, or less
    pixels = 2 * ellipse[2] * sight.hub[2] * facing / metres_per_pixel(sight.view.camera)
    merit = ramp(torch.tensor(fit), *FOUND) * ramp(pixels, *LEGIBLE_PIXELS) * ramp(facing, *LEGIBLE_FACING)
    return Face(in_tyre(picture, rim, float(tyre)), float(merit * ramp(shown, 0.8, 0.95)))


def _best_face(hub: Tensor, views: Sequence[View], texels: int) -> Face | None:
    sights = [sight for view in views if (sight := WheelSight(view, hub)).facing > LEGIBLE_FACING[0]]
    sights.sort(key=lambda sight: -(sight.facing**2) / metres_per_pixel(sight.view.camera))
    faces = [face for sight in sights[:VIEWS_TRIED] if (face := _photographed(sight, texels)).merit >= LEAST_MERIT]
    return max(faces, key=lambda face: face.merit, default=None)


def paint_wheels(shape: Shape, views: Sequence[View], stock_light: float, texels: int = WHEEL_TEXELS) -> Tensor:
    """The wheels' part of both atlases, at `texels` across. A badly seen wheel borrows the best one's face."""
    faces = [_best_face(hub, views, texels) for hub in grid.both_sides(shape.hubs).flatten(0, 1)]
    best = max(filter(None, faces), key=lambda face: face.merit, default=Face(stock_light * stock_wheel(texels), 0))
    pictures = [(face if face and face.merit >= GOOD_ENOUGH * best.merit else best).picture for face in faces]
    return torch.stack(pictures).unflatten(0, (2, 2)).transpose(1, 2).flatten(2, 3)
