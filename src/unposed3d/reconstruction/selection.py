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
from unposed3d.reconstruction.same_car import check_same_car
from unposed3d.reconstruction.second_look import encode_carefully
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.errors import NoVehicleError
from unposed3d.runtime.notices import Notice, NoticeKind

LENIENCE, CLEAR_PIXELS = 0.6, 160
NOT_A_CAR = "this doesn't look like a whole car; it may be a close-up, a bus, a lorry or a motorcycle"
SLIVER = "too much of the car is beyond the frame"
GUESSED_DISTANCE = 8.0  # metres in front of the car, for the camera of a photo that is left out


@dataclass(frozen=True)
class Selection:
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


def select(model: Model, found: Sequence[tuple[Observation[ImageSource], Sighting]], encoder: str | None) -> Selection:
    """Raises NoVehicleError if no photo is usable, and InputError if they show different cars."""
    sightings = [sighting for _, sighting in found]
    reasons = {number: sighting.flaw for number, sighting in enumerate(sightings) if sighting.flaw}

    def remaining() -> list[int]:
        if len(reasons) == len(found):
            others = ", and no other photo is usable" * (len(found) > 1)
            raise NoVehicleError(f"{sightings[0].photo.name}: {reasons[0]}{others}")
        return [number for number in range(len(found)) if number not in reasons]

    numbers = remaining()
    shots = {
        n: Shot.of(sightings[n], found[n][0].intrinsics, found[n][0].distortion, found[n][0].pose) for n in numbers
    }
    encoded = encode_carefully(model, list(shots.values()), encoder)

    def rows() -> Encoded:
        return encoded[[numbers.index(number) for number in remaining()]]

    for number, familiarity in zip(numbers, encoded.familiarity.tolist(), strict=True):
        if familiarity < model.config.least_familiarity * strictness(sightings[number]):
            reasons[number] = NOT_A_CAR
    # A sliver's camera can't be told from its picture, so it is used only with a pose, or for want of better.
    cuts = {number: cut_level(sightings[number]) for number in remaining()}
    reasons |= {n: SLIVER for n, cut in cuts.items() if cut > min(cuts.values()) and shots[n].labelled_pose is None}
    check_same_car(model, rows(), [shots[number].name for number in remaining()])

    left_out = {n: _guessed_camera(sightings[n].photo, found[n][0], reasons[n]) for n in sorted(reasons)}
    return Selection([shots[number] for number in remaining()], rows(), left_out)


def strictness(sighting: Sighting) -> float:
    """A real car that is small, hidden or cut off looks unfamiliar too, so there the detector's word counts."""
    x0, y0, x1, y1 = sighting.box
    obstructed = sighting.hidden is not None or sighting.frame_contact > CUT_OFF_CONTACT
    if not obstructed and max(x1 - x0, y1 - y0) >= CLEAR_PIXELS:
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
