"""Which sun best explains the dark parts of the ground, as shadows of the things that were measured."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.scene.measuring.ground import Ground
from unposed3d.scene.world.frames import Frame
from unposed3d.scene.world.windows import Window

REACH, CELL = 30.0, 0.25  # metres around the camera that are looked at, and the side of a cell
ABOVE_GROUND = 0.45  # metres
AZIMUTHS = torch.arange(0.0, 360, 10)
ELEVATIONS = torch.arange(25.0, 75, 5)  # a wrong shadow from a lower sun would be too long to overlook
STRIDES = CELL * torch.arange(1.5, 24)  # metres from a spot at which things may shade it
TOP_BEAMS, UNSEEN_HEIGHT = 0.015, 2.5  # what comes within these radians of the sensor's limit is this much taller
LOWEST_TOP = 0.025  # radians; lidars reach higher than this
EXPLAINED = 0.8  # the chance that ground is dark where a measured thing would shade it
CONVINCING = 12.0  # log-likelihood
USUAL_ELEVATION = (44.0, 20.0)  # mean and σ; the dark foot of any object argues for a high sun


def likeliest_sun(evidence: Sequence[Tensor]) -> tuple[float, float] | None:
    """Its azimuth and elevation, from each frame's `shadow_evidence`. None unless that is convincing."""
    prior = (-((ELEVATIONS - USUAL_ELEVATION[0]) / USUAL_ELEVATION[1]).square() / 2).exp()
    total = sum(evidence, torch.zeros(len(AZIMUTHS), len(ELEVATIONS))) * prior
    azimuth, elevation = torch.unravel_index(total.argmax(), total.shape)
    return (float(AZIMUTHS[azimuth]), float(ELEVATIONS[elevation])) if total.max() > CONVINCING else None


def _height_map(frame: Frame, ground: Ground) -> Tensor:
    """How tall things are [S, S], in cells around the camera. Labelled boxes show the sides that no sensor saw."""
    side = round(2 * (REACH + float(STRIDES[-1])) / CELL) + 2
    cells = ((frame.points - frame.eye)[:, :2] / CELL + side / 2).floor()
    heights = frame.points[:, 2] - ground.rough_height(frame.points[:, :2])
    if frame.sweep and len(heights):
        rises = F.normalize(frame.points - frame.eye)[:, 2]
        heights = heights.where(rises < (rises.max() - TOP_BEAMS).clamp_min(LOWEST_TOP), UNSEEN_HEIGHT * heights)
    kept = (heights > ABOVE_GROUND) & ((cells >= 0) & (cells < side)).all(-1)
    x, y = cells[kept].long().T
    tallest = torch.zeros(side * side).scatter_reduce(0, y * side + x, heights[kept], "amax").view(side, side)
    for thing in frame.objects:
        corners = (thing.box.grown(-0.1, -0.1).corners - frame.eye)[:4, :2] / CELL + side / 2
        if (window := Window.around(corners) & Window(0, 0, side, side)).area:
            part = tallest[window.slices]
            part.copy_(part.maximum(0.75 * thing.box.size[2] * window.hull(corners)))
    return tallest


def shadow_evidence(frame: Frame, ground: Ground, places: Tensor, dark: Tensor) -> Tensor:
    """For each azimuth and elevation, how much better its shadows explain the ground's darkness than chance does.

    Sensors miss tall things, so dark ground that nothing explains counts neither way.
    """
    tallest = _height_map(frame, ground)
    side, angles = len(tallest), AZIMUTHS.deg2rad()
    steps = (STRIDES[:, None, None] * torch.stack([angles.cos(), angles.sin()], -1) / CELL).round().long()
    cells, row = ((places - frame.eye[:2]) / CELL + side / 2).long(), torch.tensor([1, side])
    met = tallest.take((steps * row).sum(-1)[..., None] + (cells * row).sum(-1))  # [strides, azimuths, places]
    horizons = (met / STRIDES[:, None, None]).amax(0)
    chance = dark.mean().clamp(0.1, 0.8)
    gains = dark * (EXPLAINED / chance).log() + (1 - dark) * ((1 - EXPLAINED) / (1 - chance)).log()
    return (horizons[:, None] > ELEVATIONS.deg2rad().tan()[:, None]).float() @ gains
