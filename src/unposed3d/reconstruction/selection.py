"""Decides which photos the car is built from, and why each of the others is left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from unposed3d.asset import PhotoCamera, Vehicle
from unposed3d.geometry import orbit
from unposed3d.geometry.cameras import guessed_camera
from unposed3d.model.weights import Model
from unposed3d.photos import ImageSource, Photo, Sighting
from unposed3d.photos.finder import CUT_OFF_CONTACT
from unposed3d.photos.observation import Observation
from unposed3d.photos.walkaround import BADLY_CUT_OFF
from unposed3d.reconstruction.encoding import Encoded
from unposed3d.reconstruction.rectifying import Reading, Rectifier, joined
from unposed3d.reconstruction.same_car import group_by_car
from unposed3d.reconstruction.second_look import encode_carefully
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.errors import InputError, NoVehicleError
from unposed3d.runtime.notices import Notice, NoticeKind

LENIENCE, CLEAR_PIXELS = 0.6, 160
NOT_A_CAR = "this doesn't look like a whole car; it may be a close-up, a bus, a lorry or a motorcycle"
SLIVER = "too much of the car is beyond the frame"
ANOTHER_CAR = "it seems to show another car than most of the photos do"
LITTLE_HIDDEN = 0.05  # of the car's area
GUESSED_DISTANCE = 8.0  # metres in front of the car, for the camera of a photo that is left out


@dataclass(frozen=True)
class PhotoSelection:
    shots: list[Shot]  # those to build from
    encoded: Encoded
    left_out: dict[int, PhotoCamera]  # by the photos' numbers, in order

    def with_left_out(self, vehicle: Vehicle) -> Vehicle:
        """The car of these shots, with a camera and a warning for each other photo."""
        cameras, warnings = list(vehicle.cameras), list(vehicle.warnings)
        for number, camera in self.left_out.items():
            cameras.insert(number, camera)
            sentence = f"{camera.photo}: {camera.left_out}; it was left out, and its camera is a guess"
            warnings.append(Notice(sentence, NoticeKind.LEFT_OUT))
        return replace(vehicle, cameras=tuple(cameras), warnings=tuple(warnings))


def select(
    model: Model, found: Sequence[tuple[Observation[ImageSource], Sighting]], encoder: str | None
) -> PhotoSelection:
    """Raises NoVehicleError if no photo is usable, and InputError if they show different cars."""
    sightings = [sighting for _, sighting in found]
    reasons = {number: sighting.flaw for number, sighting in enumerate(sightings) if sighting.flaw}

    def remaining() -> list[int]:
        if len(reasons) == len(found):
            others = ", and no other photo is usable" * (len(found) > 1)
            raise NoVehicleError(f"{sightings[0].photo.name}: {reasons[0]}{others}")
        return [number for number in range(len(found)) if number not in reasons]

    usable = [found[number] for number in remaining()]
    readings = dict(zip(remaining(), _read(model, usable, encoder), strict=True))
    for number, reading in readings.items():
        if reading.familiarity < model.config.least_familiarity * strictness(sightings[number]):
            reasons[number] = NOT_A_CAR
    # A cut car's camera can't be told from its picture, so it is used only with a pose, or for want of better.
    cuts = {number: cut_level(sightings[number]) for number in remaining()}
    for number, cut in cuts.items():
        if cut > max(min(cuts.values()), found[number][0].pose is not None):
            reasons[number] = SLIVER
    if any(found[number][0].pose is None for number in remaining()):  # else a track vouches for them
        numbers = remaining()
        reasons |= {numbers[row]: ANOTHER_CAR for row in _strangers(model, [readings[n] for n in numbers])}

    chosen = [readings[number] for number in remaining()]
    left_out = {n: _guessed_camera(sightings[n].photo, found[n][0], reasons[n]) for n in sorted(reasons)}
    return PhotoSelection([reading.shot for reading in chosen], joined(chosen), left_out)


def _read(
    model: Model, found: Sequence[tuple[Observation[ImageSource], Sighting]], encoder: str | None
) -> list[Reading]:
    shots = [Shot.of(sighting, known.intrinsics, known.distortion, known.pose) for known, sighting in found]
    encoded = encode_carefully(model, shots, encoder)
    readings = [Reading(shot, encoded[[row]]) for row, shot in enumerate(shots)]
    return Rectifier(model, encoder)(readings, [_is_clear(sighting) for _, sighting in found])


def _strangers(model: Model, readings: Sequence[Reading]) -> list[int]:
    """Those that show another car than most do. Raises InputError if no car has most."""
    main, *others = group_by_car(model, [reading.shot.view for reading in readings], joined(readings))
    strangers = sorted(row for rows in others for row in rows)
    if len(strangers) >= len(main):
        names, main_names = (", ".join(readings[row].shot.name for row in rows) for rows in (strangers, main))
        raise InputError(f"{names}: not the same car as in {main_names}; give photos of one car")
    return strangers


def _is_clear(sighting: Sighting) -> bool:
    """Whether the car is large, whole and all but unhidden."""
    x0, y0, x1, y1 = sighting.box
    hidden = 0 if sighting.hidden is None else int(sighting.hidden[y0:y1, x0:x1].sum())
    whole = sighting.frame_contact <= CUT_OFF_CONTACT and hidden < LITTLE_HIDDEN * int(sighting.mask.sum())
    return whole and max(x1 - x0, y1 - y0) >= CLEAR_PIXELS


def strictness(sighting: Sighting) -> float:
    """A real car that is small, hidden or cut off looks unfamiliar too, so there the detector's word counts."""
    if _is_clear(sighting) and sighting.hidden is None:
        return 1.0
    return 0.0 if sighting.surely_car and sighting.frame_contact <= CUT_OFF_CONTACT else LENIENCE


def cut_level(sighting: Sighting) -> int:
    """0 for most of a car, 1 if the frame cuts through its middle, and 2 for a strip narrower than any car."""
    x0, y0, x1, y1 = sighting.box
    return 0 if sighting.frame_contact < BADLY_CUT_OFF else 1 + (x1 - x0 < y1 - y0)


def _guessed_camera(photo: Photo, known: Observation[ImageSource], reason: str) -> PhotoCamera:
    camera, level = guessed_camera(photo.width, photo.height, photo.focal), torch.zeros(())
    pose = orbit(level, level, GUESSED_DISTANCE, torch.tensor([0, 0, 1.0])) if known.pose is None else known.pose
    intrinsics = camera.intrinsics if known.intrinsics is None else known.intrinsics
    camera = replace(camera, world_to_camera=pose, intrinsics=intrinsics)
    return PhotoCamera.of(photo.name, camera, known.distortion, reason)
