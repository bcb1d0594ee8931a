"""From whatever the user points at (photos, a folder or a video) to sightings of the car."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from unposed3d.geometry.lens import Distortion
from unposed3d.photos.finder import CarFinder
from unposed3d.photos.images import IMAGE_SUFFIXES, ImageSource, file_name
from unposed3d.photos.observation import Observation
from unposed3d.photos.photo import Photo, load_photo
from unposed3d.photos.sighting import Sighting
from unposed3d.photos.video import is_video
from unposed3d.photos.walkaround import sightings_in_video
from unposed3d.runtime.errors import InputError, NoVehicleError, brief_reason

Sources = ImageSource | Observation[ImageSource] | Sequence[ImageSource | Observation[ImageSource]]

MAX_PHOTOS = 64
MASK_ENDING = ".mask.png"
NO_CAR = "no whole car was found in it; it may show the interior, the engine or a detail"


def gather_sightings(
    sources: Sources,
    finder: CarFinder,
    boxes: Sequence[Sequence[float] | None] | None = None,
    masks: Sequence[ImageSource | None] | None = None,
) -> list[Sighting]:
    """One sighting for each photo, in order, or for each frame picked from a video.

    `boxes` and `masks` have one entry for each photo. An entry of None leaves that photo to the finder.
    """
    return [sighting for _, sighting in find_cars(gather_observations(sources, boxes, masks), finder)]


def gather_observations(
    sources: Sources,
    boxes: Sequence[Sequence[float] | None] | None = None,
    masks: Sequence[ImageSource | None] | None = None,
    intrinsics: Sequence[ArrayLike | None] | None = None,
    distortion: Sequence[Distortion | None] | None = None,
    poses: Sequence[ArrayLike | None] | None = None,
) -> list[Observation[ImageSource]]:
    """One record for each photo, or for the video, with its entry from each of the lists."""
    entries = [entry for source in _as_list(sources) for entry in _expand_folder(source)]
    observations = [entry if isinstance(entry, Observation) else Observation(entry) for entry in entries]
    _check_count(observations, any(known is not None for known in (boxes, masks, poses)))
    lists: dict[str, tuple[str, Sequence[Any] | None]] = {
        "box": ("box", boxes),
        "mask": ("mask", None if masks is None else _as_list(masks)),
        "intrinsics": ("3×3 matrix of intrinsics", _matrices(intrinsics, "intrinsics", 3)),
        "distortion": ("distortion", distortion),
        "pose": ("pose", _matrices(poses, "poses", 4)),
    }
    for field, (kind, values) in lists.items():
        if values is not None and len(values) != len(observations):
            raise InputError(f"give one {kind} for each photo: got {len(values)} for {len(observations)}")
        for number, value in enumerate(() if values is None else values):
            if value is not None:
                observations[number] = replace(observations[number], **{field: value})
    return observations


def find_cars(
    observations: Sequence[Observation[ImageSource]],
    finder: CarFinder,
    on_searched: Callable[[int], None] = lambda count: None,
) -> list[tuple[Observation[ImageSource], Sighting]]:
    """Each photo with its sighting, or the video with each of its picked frames'.

    A photo without a car gets an empty mask and a flaw. Raises NoVehicleError if that is all of them.
    """
    _check_count(observations, any(v is not None for seen in observations for v in (seen.box, seen.mask, seen.pose)))
    if is_video(file_name((first := observations[0]).photo)):
        frames = sightings_in_video(Path(str(first.photo)), finder)
        on_searched(1)
        return [(first, sighting) for sighting in frames]

    # Read them all first, so that a broken file is reported before the models run.
    photos = [load_photo(seen.photo, file_name(seen.photo) or f"photo-{n}") for n, seen in enumerate(observations, 1)]
    sightings, misses = [], []
    for seen, photo in zip(observations, photos, strict=True):
        try:
            sightings.append(finder.find(photo, seen.box, seen.mask, seen.obstacles))
        except NoVehicleError as error:
            misses.append(str(error))
            sightings.append(_nothing_in(photo))
        on_searched(len(sightings))
    if len(misses) == len(photos):
        raise NoVehicleError(misses[0])
    return list(zip(observations, sightings, strict=True))


def _nothing_in(photo: Photo) -> Sighting:
    nothing = torch.zeros(photo.height, photo.width, dtype=torch.bool)
    return Sighting(photo, nothing, (0, 0, photo.width, photo.height), flaw=NO_CAR)


def _check_count(observations: Sequence[Observation[ImageSource]], labelled: bool) -> None:
    if any(is_video(file_name(seen.photo)) for seen in observations):
        if len(observations) > 1:
            raise InputError("give one video on its own, without other videos or photos")
        if labelled:
            raise InputError("boxes, masks and poses go with photos, not with a video")
    if not 1 <= len(observations) <= MAX_PHOTOS:
        raise InputError(f"give 1 to {MAX_PHOTOS} photos, not {len(observations)}")


def _matrices(values: Sequence[ArrayLike | None] | None, kind: str, side: int) -> list[Tensor | None] | None:
    if values is None:
        return None
    problem = f"the {kind} must be a list with one {side}×{side} matrix of finite numbers for each photo"
    try:
        matrices = [None if value is None else torch.tensor(np.asarray(value, np.float32)) for value in values]
    except (TypeError, ValueError) as error:
        raise InputError(problem) from error
    if any(m is not None and (m.shape != (side, side) or not m.isfinite().all()) for m in matrices):
        raise InputError(problem)
    return matrices


def _as_list(value: Any) -> list[Any]:
    """The entries of a sequence, or a lone image as the only entry."""
    is_image_array = isinstance(value, np.ndarray) and (value.ndim == 2 or (value.ndim == 3 and value.shape[2] <= 4))
    return (
        [value] if is_image_array or isinstance(value, str | os.PathLike | Image.Image | Observation) else list(value)
    )


def _expand_folder(source: Any) -> list[Any]:
    if not (isinstance(source, str | os.PathLike) and os.fspath(source) and os.path.isdir(source)):
        return [source]
    try:
        files = [path for path in Path(source).iterdir() if _is_visible_image(path)]
    except OSError as error:
        raise InputError(f"can't read the folder {source}: {brief_reason(error)}") from error
    if not files:
        raise InputError(f"the folder {source} holds no photos")
    return sorted(files, key=natural_order)


def _is_visible_image(path: Path) -> bool:
    is_photo = path.suffix.lower() in IMAGE_SUFFIXES and not path.name.lower().endswith(MASK_ENDING)
    return is_photo and not path.name.startswith(".") and not path.is_dir()


def natural_order(path: Path) -> tuple[list[int | str], str]:
    """2.jpg comes before 10.jpg."""
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if part.isdecimal() else part for part in parts], path.name
