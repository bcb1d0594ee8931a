"""3DRealCar: a folder per car, processed into a COLMAP model with a box, or raw from the phone."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from unposed3d.datasets import colmap
from unposed3d.datasets.calibration import checked_intrinsics, matched_to_photo, pose_from_opengl
from unposed3d.datasets.cars import Car
from unposed3d.datasets.folders import FolderPerCar, frame_of, is_footage, name_of, visible_entries
from unposed3d.datasets.parsing import read_lines
from unposed3d.photos.observation import Observation
from unposed3d.runtime.reading import read_json, reading

PROCESSED = "colmap_processed/pcd_rescale"
RAW = "3dscanner_origin"  # where its README has users move the phone's files
WELL_MASKED = "trainval.meta"  # the frames whose masks passed its toolkit's check


def _raw_folder(folder: Path) -> Path:
    return folder / RAW if (folder / RAW).is_dir() else folder


def _is_marked(folder: Path) -> bool:
    if colmap.LAYOUT.is_marked(folder / PROCESSED):
        return True
    record = min(_raw_folder(folder).glob("frame_*.json"), default=None)
    with reading(folder):
        return record is not None and b"cameraPoseARFrame" in record.read_bytes()


def _raw_frame(photo: Path) -> Observation:
    frame, path = frame_of(photo), photo.with_suffix(".json")
    if not path.exists():
        return frame
    record = read_json(path)
    with reading(path):
        intrinsics, pose = checked_intrinsics(record["intrinsics"]), pose_from_opengl(record["cameraPoseARFrame"])
    intrinsics[:2, 2] += 0.5  # ARKit counts from the centre of the first pixel
    return matched_to_photo(replace(frame, intrinsics=intrinsics, scan_pose=pose), None)


def _processed_frames(model: Path, frames: tuple[Observation, ...]) -> tuple[Observation, ...]:
    if not (model / WELL_MASKED).exists():
        return frames
    names = {name for _, name in read_lines(model / WELL_MASKED)}
    return tuple(frame for frame in frames if frame.photo.name in names)


def read_car(folder: Path) -> Car:
    if colmap.LAYOUT.is_marked(folder / PROCESSED):
        car = colmap.read_car(folder / PROCESSED)
        return replace(car, name=name_of(folder), frames=_processed_frames(folder / PROCESSED, car.frames))
    photos = (
        path for path in visible_entries(_raw_folder(folder)) if path.name.startswith("frame_") and is_footage(path)
    )
    return Car(name_of(folder), tuple(map(_raw_frame, photos)))


LAYOUT = FolderPerCar(_is_marked, read_car)
