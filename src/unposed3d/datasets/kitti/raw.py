"""KITTI's raw drives, synced and rectified. Each tracklet is one car, seen by both colour cameras."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from os.path import abspath
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation
from torch import Tensor

from unposed3d.datasets.calibration import checked_size
from unposed3d.datasets.cars import Car
from unposed3d.datasets.cuboids import Cuboids, Exposure
from unposed3d.datasets.folders import name_of
from unposed3d.datasets.kitti.calibration import calibration_of, read_rows
from unposed3d.datasets.kitti.cars import KINDS, UNHIDDEN
from unposed3d.datasets.kitti.frames import images_in
from unposed3d.datasets.kitti.labels import spelled_as_kitti
from unposed3d.datasets.parsing import numbers
from unposed3d.photos.observation import Observation
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.reading import reading

CAMERAS = (2, 3)  # the left and the right one
TRACKLETS, CAMERA_FILE, LIDAR_FILE = "tracklet_labels.xml", "calib_cam_to_cam.txt", "calib_velo_to_cam.txt"
UNKNOWN_OCCLUSION = 3  # as the benchmarks call it; here it is -1


@dataclass(frozen=True)
class Tracklet:
    """One object, in the lidar's frame of each instant."""

    kind: str
    size: Tensor
    frames: range
    feet: Tensor  # [T, 3]
    angles: Tensor  # [T, 3], radians about x, y and z
    occlusions: list[int]


def _drives(source: Path) -> list[Path]:
    """The source is a drive, a day's folder of them, or a folder of days."""
    folders = (
        folder for depth in ("", "*_drive_*/", "*/*_drive_*/") for folder in source.glob(f"{depth}image_0[23]/data")
    )
    return sorted({folder.parent.parent for folder in folders})


def recognises(source: Path) -> bool:
    return bool(_drives(source))


def _values(element: ElementTree.Element, *tags: str) -> list[float]:
    texts = {child.tag: child.text or "" for child in element}
    return [float(texts[tag]) for tag in tags]


def read_tracklets(path: Path) -> list[Tracklet]:
    tracklets = []
    with reading(path):
        for item in ElementTree.parse(path).iterfind("tracklets/item"):
            poses, (first,) = item.findall("poses/item"), map(int, _values(item, "first_frame"))
            rows = [value for pose in poses for value in _values(pose, "tx", "ty", "tz", "rx", "ry", "rz")]
            feet, angles = numbers(rows, "a tracklet's poses", len(poses), 6).tensor_split(2, 1)
            kind, size = spelled_as_kitti(item.findtext("objectType", "").strip()), checked_size(_values(item, *"lwh"))
            occlusions = [int(pose.findtext("occlusion", "-1")) for pose in poses]
            tracklets.append(Tracklet(kind, size, range(first, first + len(poses)), feet, angles, occlusions))
    return tracklets


def _exposures(drive: Path) -> dict[int, list[Exposure]]:
    """Each frame's photos, with the lidar's frame as the world."""
    places = (drive, Path(abspath(drive)).parent, drive.resolve().parent)  # a day's drives share one calibration
    folder = next((place for place in places if (place / CAMERA_FILE).exists()), places[1])
    keys = ["R_rect_00", *(f"{kind}_rect_0{camera}" for kind in "PS" for camera in CAMERAS)]
    cameras, lidar = read_rows(folder / CAMERA_FILE, keys), read_rows(folder / LIDAR_FILE, ("R", "T"))
    exposures = defaultdict(list)
    for camera in CAMERAS:
        with reading(f"the calibration in {folder}"):
            to_camera = np.column_stack([np.reshape(lidar["R"], (3, 3)), lidar["T"]]).ravel().tolist()
            rows = {
                "P2": cameras[f"P_rect_0{camera}"],
                "R0_rect": cameras["R_rect_00"],
                "Tr_velo_to_cam": tuple(to_camera),
            }
            calibration = calibration_of(rows)
            width, height = numbers(cameras[f"S_rect_0{camera}"], "an image's size", 2).tolist()
        lens, pose = calibration.intrinsics, calibration.lidar_to_camera.double().numpy()
        for photo in images_in(drive / f"image_0{camera}/data"):
            if photo.stem.isdecimal():
                exposures[int(photo.stem)].append(Exposure(photo, (width, height), lens, pose))
    return exposures


def _cuboids(tracklets: list[Tracklet], frame: int) -> Cuboids:
    steps = [(tracklet, frame - tracklet.frames.start) for tracklet in tracklets]
    rotations = Rotation.from_euler("xyz", [tracklet.angles[step].tolist() for tracklet, step in steps]).as_matrix()
    feet = [tracklet.feet[step].tolist() for tracklet, step in steps]
    return Cuboids.of(rotations, feet, [tracklet.size.tolist() for tracklet in tracklets])


def _read_drive(drive: Path) -> Iterator[Car]:
    tracklets, views = read_tracklets(drive / TRACKLETS), defaultdict[int, list[Observation]](list)
    for frame, exposures in sorted(_exposures(drive).items()):
        present = {track: tracklet for track, tracklet in enumerate(tracklets) if frame in tracklet.frames}
        if not present:
            continue
        cuboids = _cuboids(list(present.values()), frame)
        for index, (track, tracklet) in enumerate(present.items()):
            if tracklet.kind in KINDS:
                unhidden = UNHIDDEN.get(tracklet.occlusions[frame - tracklet.frames.start], UNHIDDEN[UNKNOWN_OCCLUSION])
                views[track] += filter(None, (exposure.observe(cuboids, index, unhidden) for exposure in exposures))
    for track in sorted(views):
        name, tracklet = f"raw/{name_of(drive).removesuffix('_sync')}-{track}", tracklets[track]
        yield Car(name, tuple(views[track]), tracklet.size, category=KINDS[tracklet.kind])


def read(source: Path) -> Iterator[Car]:
    """Cars named `raw/DRIVE-TRACK`, with tracks counted from 0 in the order of their file."""
    labelled = [drive for drive in _drives(source) if (drive / TRACKLETS).exists()]  # most drives have no labels
    if not labelled:
        raise InputError(f"no drive in {source} has a {TRACKLETS}, which KITTI offers as a download of its own")
    for drive in labelled:
        yield from _read_drive(drive)
