"""Plain folders: for each car a photo, a video, or a subfolder of photos and videos."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from unposed3d.datasets.cars import Car
from unposed3d.photos.gather import MASK_ENDING, natural_order
from unposed3d.photos.images import IMAGE_SUFFIXES
from unposed3d.photos.observation import Observation
from unposed3d.photos.video import is_video
from unposed3d.runtime.reading import reading

CLUTTER = (".", "__MACOSX", "@eaDir")  # how the names start that operating systems leave behind
PROBED_FOLDERS = 100  # to recognise a layout


def visible_entries(folder: Path) -> list[Path]:
    """What a folder holds, with 2.jpg before 10.jpg."""
    with reading(folder):
        return sorted((path for path in folder.iterdir() if not path.name.startswith(CLUTTER)), key=natural_order)


def is_footage(path: Path) -> bool:
    """Whether this is a photo or a video, by its name."""
    known = path.suffix.lower() in IMAGE_SUFFIXES or is_video(path)
    return known and not path.name.lower().endswith(MASK_ENDING) and not path.is_dir()


def without_live_clips(paths: list[Path]) -> list[Path]:
    """A phone's live photo is a still, with a short clip of the same name that adds nothing."""
    stills = {path.stem for path in paths if is_footage(path) and not is_video(path)}
    return [path for path in paths if not (is_video(path) and path.stem in stills) or path.is_dir()]


def frame_of(photo: Path) -> Observation:
    mask = photo.with_name(photo.stem + MASK_ENDING)
    return Observation(photo, mask=mask if photo.suffix.lower() in IMAGE_SUFFIXES and mask.exists() else None)


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in visible_entries(folder) if path.is_dir()) if folder.is_dir() else []


def name_of(folder: Path) -> str:
    """Also when it is given as `.` or `..`."""
    return Path(os.path.abspath(folder)).name


def read_car(folder: Path) -> Car:
    footage = filter(is_footage, without_live_clips(visible_entries(folder)))
    return Car(name_of(folder), tuple(map(frame_of, footage)))


def read(source: Path) -> Iterator[Car]:
    entries = without_live_clips(visible_entries(source)) if source.is_dir() else [source]
    taken = Counter(name for path in entries if path.is_dir() or is_footage(path) for name in {path.stem, path.name})
    for path in entries:
        if path.is_dir():
            yield read_car(path)
        elif is_footage(path):
            yield Car(path.stem if taken[path.stem] == 1 else path.name, (frame_of(path),))


@dataclass(frozen=True)
class FolderPerCar:
    """A layout in which each car's folder has a marker. The source is one such folder, or holds many."""

    is_marked: Callable[[Path], bool]
    read_marked: Callable[[Path], Car]

    def recognises(self, source: Path) -> bool:
        return any(map(self.is_marked, [source, *subfolders(source)[:PROBED_FOLDERS]]))

    def read(self, source: Path) -> Iterator[Car]:
        """A folder that lacks the marker is read as plain photos."""
        for folder in [source] if self.is_marked(source) else subfolders(source):
            yield self.read_marked(folder) if self.is_marked(folder) else read_car(folder)
