"""From whatever the user points at (photos, a folder or a video) to sightings of the car."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unposed3d.photos.finder import CarFinder
from unposed3d.photos.images import IMAGE_SUFFIXES, ImageSource, file_name
from unposed3d.photos.photo import load_photo
from unposed3d.photos.sighting import Sighting
from unposed3d.photos.video import is_video
from unposed3d.photos.walkaround import sightings_in_video
from unposed3d.runtime.errors import InputError, brief_reason

MAX_PHOTOS = 64


def gather_sightings(
    sources: ImageSource | Sequence[ImageSource],
    finder: CarFinder,
    boxes: Sequence[Sequence[float] | None] | None = None,
    masks: Sequence[ImageSource | None] | None = None,
) -> list[Sighting]:
    """One sighting for each photo, in order, or for each frame picked from a video.

    `boxes` and `masks` have one entry for each photo. An entry of None leaves that photo to the finder.
    """
    entries = [entry for source in _as_list(sources) for entry in _expand_folder(source)]
    if any(is_video(file_name(entry)) for entry in entries):
        if len(entries) > 1:
            raise InputError("give one video on its own, without other videos or photos")
        if boxes is not None or masks is not None:
            raise InputError("boxes and masks go with photos, not with a video")
        return sightings_in_video(Path(entries[0]), finder)

    if not 1 <= len(entries) <= MAX_PHOTOS:
        raise InputError(f"give 1 to {MAX_PHOTOS} photos, not {len(entries)}")
    boxes, masks = one_each(boxes, len(entries), "box"), one_each(masks, len(entries), "mask")
    # Read them all first, so that a broken file is reported before the models run.
    photos = [load_photo(entry, file_name(entry) or f"photo-{n}") for n, entry in enumerate(entries, 1)]
    return [finder.find(*inputs) for inputs in zip(photos, boxes, masks, strict=True)]


def _as_list(value: Any) -> list[Any]:
    """The entries of a sequence, or a lone image as the only entry."""
    is_image_array = isinstance(value, np.ndarray) and (value.ndim == 2 or (value.ndim == 3 and value.shape[2] <= 4))
    return [value] if is_image_array or isinstance(value, str | os.PathLike | Image.Image) else list(value)


def one_each(values: Any, count: int, kind: str) -> list[Any]:
    if values is None:
        return [None] * count
    entries = _as_list(values) if kind == "mask" else list(values)
    if len(entries) != count:
        raise InputError(f"give one {kind} for each photo: got {len(entries)} for {count}")
    return entries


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
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def natural_order(path: Path) -> tuple[list[int | str], str]:
    """2.jpg comes before 10.jpg."""
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if part.isdecimal() else part for part in parts], path.name
