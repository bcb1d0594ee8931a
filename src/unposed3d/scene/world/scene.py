"""What cars are put into: a photo, a sequence of frames, or a cloud of splats."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import roma
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from unposed3d.datasets.kitti.labels import Label
from unposed3d.datasets.parsing import numbers
from unposed3d.geometry import Cameras, Splats, intrinsic_matrix, look_at
from unposed3d.geometry.lens import Distortion
from unposed3d.geometry.transform import AXES, Similarity
from unposed3d.photos import ImageSource, load_photo
from unposed3d.render.distorted import render_distorted
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike
from unposed3d.runtime.reading import reading
from unposed3d.scene.world import kitti
from unposed3d.scene.world.frames import FARTHEST, Frame
from unposed3d.splatfiles import read_splats

MAX_FRAMES = 100_000
MAX_SPEED = 100  # metres a second
SOLID = 0.5  # the alpha from which a splat scene's depth is believed


@dataclass(frozen=True, eq=False)
class Scene:
    """Its world is in metres, with z up."""

    frames: Sequence[Frame | Callable[[], Frame]] = field(repr=False)  # a function reads its frame when it is needed
    ground_height: float | None = None  # z of level ground; by default measured, or else 0
    splats: Splats | None = field(default=None, repr=False)  # in the world; the frames' pictures are drawn from them
    to_world: Similarity = field(default_factory=Similarity, repr=False)  # from the scene's own coordinates
    kitti_labels: Sequence[Sequence[Label]] | None = field(default=None, repr=False)  # of each frame, if it is KITTI's
    stride: float = 0.0  # metres that a KITTI camera advances with each frame
    files: tuple[Path, ...] = field(default=(), repr=False)  # that it is read from, which no output may replace

    def __post_init__(self) -> None:
        if not 1 <= len(self.frames) <= MAX_FRAMES:
            raise InputError(f"a scene needs 1 to {MAX_FRAMES:,} frames, not {len(self.frames):,}")
        if not math.isfinite(self.ground_height or 0):
            raise InputError("the ground's height must be a finite number of metres")

    def __len__(self) -> int:
        return len(self.frames)

    def undrawn(self, index: int) -> Frame:
        """A frame, though of a splat scene without its picture and depth."""
        frame = self.frames[index]
        frame = frame if isinstance(frame, Frame) else frame()
        return frame if self.splats is None else replace(frame, splats=self.splats)

    def drawn(self, frame: Frame) -> Frame:
        if self.splats is None:
            return frame
        drawn = render_distorted(self.splats, frame.camera, frame.distortion)
        image = (255 * drawn.color.clamp(0, 1)).round().byte()
        return replace(frame, image=image, depth=drawn.depth * (drawn.alpha > SOLID))

    @staticmethod
    def from_photo(
        photo: ImageSource,
        intrinsics: ArrayLike,
        camera_height: float,
        pitch: float = 0.0,
        distortion: Distortion | None = None,
    ) -> Scene:
        """A photo of level ground. The origin is under the camera, with x ahead and y to the left.

        Args:
            photo: a path, a PIL image or an RGB array.
            intrinsics: fx, fy, cx and cy in pixels, or their 3×3 matrix.
            camera_height: metres over the ground.
            pitch: degrees by which the camera looks down.
            distortion: of the lens.
        """
        picture = load_photo(photo)
        with reading(f"the camera of {picture.name}"):
            camera = Cameras(mounted(camera_height, pitch), lens_matrix(intrinsics), picture.width, picture.height)
        files = (Path(photo),) if isinstance(photo, str | Path) else ()
        return Scene([Frame(Path(picture.name).stem, picture.pixels, camera, distortion)], files=files)

    @staticmethod
    def from_kitti(path: PathLike, speed: float = 0.0) -> Scene:
        """A KITTI image, or a sequence's folder of them, with its calibration and any lidar and labels.

        The origin is 1.65 m under the first camera, with x ahead and y to the left. These files hold no poses, so
        the camera is taken to drive straight on at `speed`, in metres a second.
        """
        if not abs(speed) <= MAX_SPEED:
            raise InputError(f"the camera's speed is in metres a second, up to {MAX_SPEED}, not {speed}")
        found, labels = kitti.find_frames(Path(path))
        stride = speed / kitti.FRAME_RATE
        frames = [partial(kitti.read_frame, files, labels[index], stride * index) for index, files in enumerate(found)]
        paths = (path for files in found for path in (files.image, files.calibration, files.labels, files.lidar))
        return Scene(frames, kitti_labels=labels, stride=stride, files=tuple(dict.fromkeys(paths)))

    @staticmethod
    def from_splats(
        splats: Splats | PathLike,
        cameras: Sequence[Cameras],
        up: str | ArrayLike,
        scale: float,
        distortion: Distortion | None = None,
    ) -> Scene:
        """A cloud of splats, with a frame for each camera.

        Args:
            splats: or a .ply, .splat or .spz file.
            cameras: in the splats' own axes and units.
            up: one of their axes, such as "-y", or a vector.
            scale: metres in one of their units.
            distortion: of the cameras' lens.
        """
        with reading("the splat scene"):
            to_world = levelled(up, scale)
        frames = [
            Frame.blank(f"{number:06}", to_world.cameras(camera), distortion) for number, camera in enumerate(cameras)
        ]
        if isinstance(splats, Splats):
            return Scene(frames, splats=to_world.splats(splats), to_world=to_world)
        return Scene(frames, splats=to_world.splats(read_splats(splats)), to_world=to_world, files=(Path(splats),))


def lens_matrix(intrinsics: ArrayLike) -> Tensor:
    """From itself, or from fx, fy, cx and cy. Raises ValueError."""
    values = np.array(intrinsics, float).ravel().tolist()
    if len(values) == 9:
        return numbers(values, "intrinsics", 3, 3)
    return intrinsic_matrix(*numbers(values, "intrinsics, unless a 3×3 matrix,", 4).view(2, 2))


def mounted(height: float, pitch: float) -> Tensor:
    """The pose of a camera over the origin that faces along x. Raises ValueError."""
    if not 0 < height < FARTHEST:
        raise ValueError(f"the camera's height must be in metres over the ground, not {height:g}")
    if not abs(pitch) < 90:
        raise ValueError(f"the camera's pitch must be between -90° and 90°, not {pitch:g}")
    eye = torch.tensor([0.0, 0, height])
    return look_at(eye, eye + torch.tensor([math.cos(math.radians(pitch)), 0, -math.sin(math.radians(pitch))]))


def levelled(up: str | ArrayLike, scale: float) -> Similarity:
    """Into a world whose x is the axis that follows `up` in the order x, y, z, x. Raises ValueError."""
    if isinstance(up, str):
        if up.lower().lstrip("+-") not in tuple(AXES) or len(up) > 2:
            raise ValueError(f"up must be x, y or z, with or without a minus, or a vector, not {up!r}")
        up = np.eye(3)[AXES.index(up[-1].lower())] * (-1 if up[0] == "-" else 1)
    vector = numbers(np.array(up, float).tolist(), "up", 3)
    if not (vector.any() and 0 < scale < math.inf):
        raise ValueError("up must have a direction, and scale must be the positive number of metres in one unit")
    third = F.normalize(vector, dim=0)
    first = torch.eye(3)[(int(third.abs().argmax()) + 1) % 3]
    return Similarity(roma.special_gramschmidt(torch.stack([third, first], 1)).T.roll(-1, 0), scale=float(scale))
