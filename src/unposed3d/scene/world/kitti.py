"""KITTI's frames as a scene's.

The world has the rectified camera's axes under our names, so boxes that are upright in one are so in the other.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from unposed3d.datasets.kitti.calibration import read_calibration
from unposed3d.datasets.kitti.frames import KittiFrame, object_frames, read_lidar, sequence_labels, sequences
from unposed3d.datasets.kitti.labels import DONT_CARE, Label, read_labels
from unposed3d.geometry import Cameras
from unposed3d.photos import load_photo
from unposed3d.runtime.errors import InputError
from unposed3d.scene.world.boxes import Box
from unposed3d.scene.world.frames import Frame, RealObject, Sweep

CAMERA_HEIGHT = 1.65  # metres, as the data set gives it; lidar overrules it
FRAME_RATE = 10


def to_world(travelled: float = 0.0) -> Tensor:
    """[4, 4], from the rectified frame of a camera that has come so many metres straight ahead."""
    return torch.tensor([[0, 0, 1, travelled], [-1, 0, 0, 0], [0, -1, 0, CAMERA_HEIGHT], [0, 0, 0, 1]])


def find_frames(path: Path) -> tuple[list[KittiFrame], list[list[Label]]]:
    """The frames and labels of an image in `image_2` or `image_02`, or of a sequence's folder."""
    path = path.absolute()
    runs = [[frame] for frame in object_frames(path.parent.parent) if frame.image == path]
    for root in path.parents[1:3]:
        runs += [[frame for frame in run if path in (frame.image, frame.image.parent)] for run in sequences(root)]
    frames = next(filter(None, runs), None)
    if not frames:
        raise InputError(f"{path} is neither an image in KITTI's image_2 or image_02, nor a sequence's folder there")
    if not frames[0].labels.exists():
        return frames, [[] for _ in frames]
    return frames, sequence_labels(frames) if frames[0].sequence else [read_labels(frames[0].labels)]


def read_frame(files: KittiFrame, labels: Sequence[Label], travelled: float = 0.0) -> Frame:
    calibration, photo, world = read_calibration(files.calibration), load_photo(files.image), to_world(travelled)
    pose = calibration.rectified_to_camera @ world.inverse()
    sweep = Sweep(read_lidar(files.lidar), world @ calibration.lidar_to_rectified) if files.lidar.exists() else None
    objects = tuple(
        RealObject(label.kind, Box.at_pose(world @ label.pose, label.size), label.occlusion, box_2d=label.box)
        for label in labels
        if label.kind != DONT_CARE
    )
    camera = Cameras(pose, calibration.intrinsics, photo.width, photo.height)
    return Frame(files.name, photo.pixels, camera, sweep=sweep, objects=objects)
