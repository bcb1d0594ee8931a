"""One moment of a scene: a picture, its camera, and whatever else was recorded with it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from unposed3d.datasets.calibration import LONGEST_OBJECT
from unposed3d.geometry import Cameras, Splats
from unposed3d.geometry.boxes import moved
from unposed3d.geometry.images import pixel_centres
from unposed3d.geometry.lens import Distortion, pixels_of, rays_of
from unposed3d.photos.photo import check_focal
from unposed3d.runtime.errors import InputError
from unposed3d.scene.world.boxes import Box
from unposed3d.scene.world.windows import Window

MAX_MEGAPIXELS = 64
MAX_COORDINATE = 20_000  # metres; float32 is good to 2 mm there
FARTHEST = 1000  # metres from a sensor; a scene that lies beyond is in other units
DEPTH_SAMPLES = 40_000
DENSE = 0.7  # the share of a depth map's known pixels whose neighbours are known too
NEAREST = 0.05  # metres ahead of a camera that looks only ahead


@dataclass(frozen=True, eq=False)
class Sweep:
    """One turn of a lidar, in the order in which it was recorded."""

    rows: Tensor = field(repr=False)  # [N, 4 or more]: x, y, z about the sensor, intensity, and anything else
    to_world: Tensor  # [4, 4]

    def __post_init__(self) -> None:
        _convert(self, torch.float32, "rows", "to_world")
        if self.rows.ndim != 2 or self.rows.shape[1] < 4 or self.to_world.shape != (4, 4):
            raise InputError("a sweep needs rows of x, y, z and intensity, and a 4×4 to_world")
        check_pose(self.to_world, "a sweep's to_world")
        _check_metres(self.rows[:, :3].norm(dim=1), "a sweep's points", "")

    @property
    def origin(self) -> Tensor:
        return self.to_world[:3, 3]


@dataclass(frozen=True, eq=False)
class RealObject:
    """Something that is in the picture already, and has a label."""

    kind: str
    box: Box
    occlusion: int = 0  # as in KITTI: 0 none, 1 partly, 2 largely, 3 unknown
    mask: Tensor | None = field(default=None, repr=False)  # [H, W], bool
    box_2d: tuple[float, float, float, float] | None = None

    def __post_init__(self) -> None:
        _convert(self, torch.bool, "mask")
        if (longest := max(self.box.size)) > LONGEST_OBJECT:
            raise InputError(f"the size of a labelled {self.kind} must be in metres, and {longest:g} is too long")


@dataclass(frozen=True, eq=False)
class Frame:
    """The world is in metres, with z up."""

    name: str  # names its output files
    image: Tensor = field(repr=False)  # [3, H, W], uint8
    camera: Cameras
    distortion: Distortion | None = None
    sweep: Sweep | None = None
    depth: Tensor | None = field(default=None, repr=False)  # [H, W], camera z; 0 where unknown
    objects: tuple[RealObject, ...] = ()
    splats: Splats | None = field(default=None, repr=False)  # what the picture was drawn from, if it was

    def __post_init__(self) -> None:
        _convert(self, None, "image")
        _convert(self, torch.float32, "depth")
        check_camera(self.camera, self.name)
        size = (self.camera.height, self.camera.width)
        if self.image.shape != (3, *size) or self.image.dtype != torch.uint8:
            raise InputError(f"{self.name}: the image must be uint8 {[3, *size]} to match its camera")
        for layer in (self.depth, *(thing.mask for thing in self.objects)):
            if layer is not None and layer.shape != size:
                found = "×".join(map(str, layer.shape[::-1]))
                raise InputError(f"{self.name}: a depth map or mask is {found}, but the image is {size[1]}×{size[0]}")
        if self.depth is not None and self.splats is None:
            _check_metres(
                self.depth, f"{self.name}: the depths", "; in a scene file, millimetres need a `depth_scale` of 1000"
            )

    @staticmethod
    def blank(name: str, camera: Cameras, distortion: Distortion | None = None) -> Frame:
        """With a black picture that takes no memory."""
        check_camera(camera, name)
        return Frame(
            name, torch.zeros((), dtype=torch.uint8).expand(3, camera.height, camera.width), camera, distortion
        )

    def sketch(self) -> Frame:
        """Only the camera and the objects' boxes, which can be kept for every frame of a long sequence."""
        objects = tuple(replace(thing, mask=None) for thing in self.objects)
        return replace(Frame.blank(self.name, self.camera, self.distortion), objects=objects)

    @property
    def window(self) -> Window:
        return Window(0, 0, self.camera.width, self.camera.height)

    @cached_property
    def eye(self) -> Tensor:
        return self.camera.position

    def camera_rays(self, window: Window) -> Tensor:
        """What each pixel sees [h, w, 3], as unit directions in the camera's axes."""
        lens = tuple(self.camera.intrinsics.flatten().tolist())
        return _rays(lens, self.distortion, self.camera.width, self.camera.height)[(*window.slices, slice(None))]

    def rays(self, window: Window) -> Tensor:
        """The same in the world's axes."""
        return self.camera_rays(window) @ self.camera.rotation

    def pixels_of(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The pixels [N, 2] of world points [N, 3], and which of the points the lens can see, in the frame or not."""
        rays = self.camera.to_camera_frame(points)
        is_wide = self.distortion is not None and self.distortion.model == "fisheye"
        return pixels_of(rays, self.camera.intrinsics, self.distortion), (rays[:, 2] > NEAREST) | is_wide

    def in_picture(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The indices of the world points that fall on the picture, and their pixels."""
        pixels, ahead = self.pixels_of(points)
        inside = ((pixels >= 0) & (pixels < torch.tensor(self.window[2:]))).all(-1)
        indices = (ahead & inside).nonzero()[:, 0]
        return indices, pixels[indices]

    def window_of(self, points: Tensor, margin: float = 0.0) -> Window:
        """The part of the picture that holds these world points, which may be empty."""
        pixels, ahead = self.pixels_of(points)
        return Window.around(pixels, margin) & self.window if ahead.any() else Window(0, 0, 0, 0)

    def colors_at(self, pixels: Tensor) -> Tensor:
        """RGB [N, 3] from 0 to 1."""
        x, y = pixels.long().T
        return self.image[:, y, x].T / 255

    @cached_property
    def has_dense_depth(self) -> bool:
        """A map of scattered pixels, such as projected lidar, is treated as points."""
        if self.depth is None:
            return False
        known = self.depth > 0
        inner = known[1:, 1:] & known[:-1, 1:] & known[1:, :-1] & known[:-1, :-1]
        return bool(inner.sum() > DENSE * known.sum())

    @cached_property
    def points(self) -> Tensor:
        """What the lidar or else the depth map measured [N, 3], in the world."""
        if self.sweep:
            points = self.sweep.rows[:, :3]
            return moved(points[points.isfinite().all(-1) & points.any(-1)], self.sweep.to_world)
        if self.depth is None:
            return torch.empty(0, 3)
        stride = max(math.ceil(math.sqrt((self.depth > 0).sum() / DEPTH_SAMPLES)), 1)
        rays, depth = self.camera_rays(self.window)[::stride, ::stride], self.depth[::stride, ::stride]
        known = (depth > 0) & depth.isfinite() & (rays[..., 2] > 0)
        return self.eye + (rays * (depth / rays[..., 2])[..., None])[known] @ self.camera.rotation


def _convert(record: object, dtype: torch.dtype | None, *names: str) -> None:
    """Lets fields of a frozen dataclass be given as NumPy arrays, or in another type."""
    for name in names:
        if (values := getattr(record, name)) is not None:
            values = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
            object.__setattr__(record, name, values.to(dtype))


def _check_metres(distances: Tensor, subject: str, advice: str) -> None:
    """Most of a depth map may be sky, at any distance."""
    known = distances[(distances > 0) & distances.isfinite()]
    if (known > FARTHEST).sum() > 0.9 * len(known):
        raise InputError(f"{subject} must be in metres, but nearly all are over {FARTHEST:,} away{advice}")


@lru_cache(maxsize=2)
def _rays(intrinsics: tuple[float, ...], distortion: Distortion | None, width: int, height: int) -> Tensor:
    return rays_of(pixel_centres(width, height), torch.tensor(intrinsics).view(3, 3), distortion)


def check_pose(pose: Tensor, subject: str) -> None:
    rotation = pose[:3, :3]
    if not ((rotation @ rotation.T - torch.eye(3)).abs().max() < 0.01 and rotation.det() > 0):
        raise InputError(f"{subject} must be a rotation and a translation, without scale or mirroring")
    if (pose[3] - torch.tensor([0, 0, 0, 1])).abs().max() > 1e-3:
        raise InputError(f"{subject} must end with the row 0, 0, 0, 1; is it transposed?")
    if not pose[:3, 3].abs().max() < MAX_COORDINATE:
        raise InputError(
            f"{subject} is over {MAX_COORDINATE // 1000} km from the origin; give metres, from a local origin"
        )


def check_camera(camera: Cameras, name: str) -> None:
    if min(camera.width, camera.height) < 1 or camera.width * camera.height > MAX_MEGAPIXELS * 1e6:
        raise InputError(f"{name}: a frame has up to {MAX_MEGAPIXELS} megapixels, not {camera.width}×{camera.height}")
    if not camera.intrinsics.isfinite().all():
        raise InputError(f"{name}: the intrinsics must be finite")
    if (camera.intrinsics[2] - torch.tensor([0, 0, 1])).abs().max() > 1e-3:
        raise InputError(f"{name}: the intrinsics must end with the row 0, 0, 1; are they transposed?")
    check_pose(camera.world_to_camera, f"{name}: the camera's pose")
    check_focal(camera.intrinsics, (camera.width, camera.height), name)
