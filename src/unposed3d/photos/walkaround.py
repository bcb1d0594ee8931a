"""Picking views of one car from a walk-around video."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from unposed3d.photos.finder import CarFinder
from unposed3d.photos.keyframes import Keyframe, pick_keyframes
from unposed3d.photos.photo import Photo, load_photo
from unposed3d.photos.regions import Box
from unposed3d.photos.sighting import Sighting
from unposed3d.photos.tracking import describe, follow_main_vehicle
from unposed3d.photos.video import read_frames
from unposed3d.runtime.errors import InputError, NoVehicleError

VIEW_COUNT = 12
BADLY_CUT_OFF = 0.5  # see Sighting.frame_contact
CROWDING_PENALTY = 0.5  # on the sharpness of a frame that closely follows the previous view


def sightings_in_video(path: Path, finder: CarFinder) -> list[Sighting]:
    """Up to VIEW_COUNT sharp, well-spread views of the clip's main vehicle, in the clip's order."""
    keyframes = pick_keyframes(read_frames(path))
    if not keyframes:
        raise InputError(f"can't read {path.name}: it holds no frames")
    photos = (_photo(path, keyframe) for keyframe in keyframes)
    track = follow_main_vehicle([[describe(photo, car) for car in finder.detect(photo)] for photo in photos])
    if not track:
        raise NoVehicleError(f"no vehicle found in {path.name}")

    views: list[tuple[Keyframe, Sighting]] = []
    half_spacing = (keyframes[max(track)].progress - keyframes[min(track)].progress) / VIEW_COUNT / 2
    for group in np.array_split(sorted(track), min(VIEW_COUNT, len(track))):
        crowded_until = views[-1][0].progress + half_spacing if views else 0
        options = [(keyframes[index], track[index].box) for index in group]
        if view := _first_whole_view(path, _best_first(options, crowded_until), finder):
            views.append(view)
    if not views:
        raise NoVehicleError(f"the vehicle is cut off all through {path.name}; film it from further away")
    return [sighting for _, sighting in views]


def _best_first(options: list[tuple[Keyframe, Box]], crowded_until: float) -> list[tuple[Keyframe, Box]]:
    def merit(keyframe: Keyframe) -> float:
        return keyframe.sharpness * (CROWDING_PENALTY if keyframe.progress < crowded_until else 1)

    return sorted(options, key=lambda option: -merit(option[0]))


def _first_whole_view(
    path: Path, options: Iterable[tuple[Keyframe, Box]], finder: CarFinder
) -> tuple[Keyframe, Sighting] | None:
    for keyframe, box in options:
        with suppress(NoVehicleError, InputError):  # too little of the car is inside this frame
            sighting = finder.find(_photo(path, keyframe), box)
            if sighting.frame_contact < BADLY_CUT_OFF:
                return keyframe, sighting
    return None


def _photo(path: Path, keyframe: Keyframe) -> Photo:
    return load_photo(keyframe.frame.upright_rgb(), f"{path.name}#{keyframe.frame.index}")
