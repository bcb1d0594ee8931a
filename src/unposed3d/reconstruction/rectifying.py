"""Undoes what the network wasn't trained for: a rolled camera, an open door, a squashed photo and a stale lens.

Each is a hypothesis, tried only where the picture hints at it, and kept only if the car then looks more like the
training cars or fits its outline better.
"""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import roma
import torch

from unposed3d.geometry import Cameras
from unposed3d.model.camera_head import CameraCode, describe_lens
from unposed3d.model.weights import Model
from unposed3d.reconstruction.encoding import Encoded, encode
from unposed3d.reconstruction.protrusions import without_protrusions
from unposed3d.reconstruction.shape.occlusion import with_hidden_parts
from unposed3d.reconstruction.shape.predict import predict
from unposed3d.reconstruction.shape.refine import refine_geometry
from unposed3d.reconstruction.shots import EXIF_STD, GIVEN_STD, PREDICTED_STD, Shot
from unposed3d.reconstruction.stretch import excess_stretch
from unposed3d.runtime.notices import NoticeKind
from unposed3d.runtime.precision import autocast

ROLLED, LEVEL = math.radians(3), math.radians(1)  # the predicted rolls at which levelling starts and ends
ROLL_GAIN, ROLL_STEPS = 1.5, 4  # the network reports a little over half of a large roll
ORDINARY = 0.8  # the familiarity above which nothing is taken to be open
CLEAR_GAIN = 0.04  # in familiarity
CLEAR_FIT = 0.7  # of the misfit
SQUASHED = 0.18  # of the log stretch: 3.5 standard deviations on sellers' photos
STALE_LENS = 2 * PREDICTED_STD  # of the log focal length


@dataclass(frozen=True)
class Reading:
    """One shot, and what the encoder makes of it."""

    shot: Shot
    encoded: Encoded

    @property
    def familiarity(self) -> float:
        return float(self.encoded.familiarity)

    def warned(self, kind: NoticeKind, sentence: str) -> Reading:
        return replace(self, shot=self.shot.warned(kind, sentence))


def joined(readings: Sequence[Reading]) -> Encoded:
    columns = ([getattr(reading.encoded, field.name)[0] for reading in readings] for field in fields(Encoded))
    stacked: list[Any] = [
        Cameras.stack(rows) if isinstance(rows[0], Cameras) else torch.stack(rows) for rows in columns
    ]
    return Encoded(*stacked)


@dataclass(frozen=True)
class Rectifier:
    model: Model
    encoder: str | None = None

    def __call__(self, readings: Sequence[Reading], clear: Sequence[bool]) -> list[Reading]:
        """`clear` says which show a large, whole and unhidden car. Only those give evidence on all but the roll."""
        if not self.model.config.surface:
            return list(readings)
        rectified, cameras = [], defaultdict(list)
        for number, reading in enumerate(readings):
            level = self._levelled(reading)
            rectified.append(self._shut(level) if clear[number] else level)
            if reading.shot.focal_std != GIVEN_STD:
                cameras[reading.shot.photo_size, reading.shot.focal, level is reading].append(number)
        # Photos of one size and lens went through the same hands.
        for (*_, upright), numbers in cameras.items():
            group, witnesses = [rectified[n] for n in numbers], [row for row, n in enumerate(numbers) if clear[n]]
            if witnesses and upright:
                group = self._unsquashed(group, witnesses)
            if witnesses and group[0].shot.focal_std == EXIF_STD:
                group = self._with_true_lens(group, witnesses)
            for number, reading in zip(numbers, group, strict=True):
                rectified[number] = reading
        return rectified

    def _read(self, shot: Shot) -> Reading:
        return Reading(shot, encode(self.model, [shot], self.encoder))

    def _camera(self, encoded: Encoded) -> CameraCode:
        with autocast():
            return self.model.network.locate(encoded.features[None], encoded.lenses[None])[0][0, 0]

    def _misfit(self, reading: Reading, may_be_hidden: bool = False) -> float:
        coarse = predict(self.model, [reading.shot], reading.encoded)
        assert coarse.shape
        (shot,) = coarse.shots
        if may_be_hidden:
            shot = replace(shot, view=with_hidden_parts(shot.view, coarse.splats)[0])
        return refine_geometry(coarse.shape, [shot], self.model.shape_space.modes, False)[1][0].misfit

    def _roll(self, reading: Reading) -> float:
        """Radians clockwise, of the car's vertical in the picture."""
        x, y, _ = (
            reading.encoded.crops.rotation[0].T @ roma.unitquat_to_rotmat(self._camera(reading.encoded).xyzw)[:, 2]
        )
        return math.atan2(x, -y)

    def _levelled(self, reading: Reading) -> Reading:
        level, angle = reading, 0.0
        for step in range(ROLL_STEPS):
            if abs(roll := self._roll(level)) < (LEVEL if step else ROLLED):
                break
            angle -= ROLL_GAIN * roll
            level = self._read(reading.shot.rolled(angle))
        return level if level.familiarity > reading.familiarity else reading

    def _shut(self, reading: Reading) -> Reading:
        if reading.familiarity > ORDINARY:
            return reading
        trimmed = (self._read(replace(reading.shot, view=view)) for view in without_protrusions(reading.shot.view))
        best = max(trimmed, key=lambda option: option.familiarity, default=reading)
        if best.familiarity < reading.familiarity + CLEAR_GAIN:
            return reading
        # What shows of a car above a wall sticks out like a door, but fits once the rest is taken to be hidden.
        if self._misfit(best, may_be_hidden=True) > CLEAR_FIT * self._misfit(reading, may_be_hidden=True):
            return reading
        return best.warned(NoticeKind.OPEN_DOOR, "an open door or lid seems to stick out; it isn't part of the shape")

    def _unsquashed(self, group: list[Reading], witnesses: list[int]) -> list[Reading]:
        stretch = statistics.median(excess_stretch(self.model, group[row].encoded) for row in witnesses)
        if abs(stretch) < SQUASHED:
            return group
        witness = max((group[row] for row in witnesses), key=lambda reading: reading.familiarity)
        excess, direction = math.expm1(abs(stretch)), "wide" if stretch > 0 else "tall"
        cause = f"the photo looks squashed, with the car {excess:.0%} too {direction}"
        if self._misfit(self._read(witness.shot.with_pixel_aspect(math.exp(stretch)))) >= self._misfit(witness):
            return [reading.warned(NoticeKind.SQUASHED, f"{cause}; check its proportions") for reading in group]
        undone = (self._read(reading.shot.with_pixel_aspect(math.exp(stretch))) for reading in group)
        return [reading.warned(NoticeKind.SQUASHED, f"{cause}; that was undone") for reading in undone]

    def _zoom_wanted(self, encoded: Encoded) -> float:
        """The log of the focal length that the network would choose, over the one that it was given."""
        untold = replace(encoded, lenses=describe_lens(encoded.crops, torch.zeros(1)))
        return float(CameraCode.encode(encoded.crops, torch.ones(1)).log_fov - self._camera(untold).log_fov)

    def _with_true_lens(self, group: list[Reading], witnesses: list[int]) -> list[Reading]:
        """A crop leaves EXIF's focal length too short."""
        zooms = sorted((self._zoom_wanted(group[row].encoded), row) for row in witnesses)
        zoom, row = zooms[len(zooms) // 2]
        if zoom < STALE_LENS or self._misfit(self._read(group[row].shot.without_lens())) >= self._misfit(group[row]):
            return group
        sentence = "its EXIF focal length doesn't fit the picture, as happens after a crop, and was ignored"
        return [self._read(each.shot.without_lens()).warned(NoticeKind.STALE_LENS, sentence) for each in group]
