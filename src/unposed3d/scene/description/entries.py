"""The keys of a scene's JSON file, which docs/scenes.md explains."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from unposed3d.geometry.lens import Distortion

FORMAT_VERSION = 1

Metres = Annotated[float, Meta(ge=-1e5, le=1e5)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Point = tuple[Metres, Metres, Metres]
Matrix = list[float | list[float]]  # nested, or row after row


class Strict(Struct, forbid_unknown_fields=True, frozen=True):
    """A misspelt key is an error."""


class CameraEntry(Strict, frozen=True):
    intrinsics: Matrix | None = None
    distortion: Distortion | None = None
    size: tuple[int, int] | None = None
    height: float | None = None
    pitch: float | None = None
    world_to_camera: Matrix | None = None
    position: Point | None = None
    look_at: Point | None = None


class ObjectEntry(Strict, frozen=True):
    position: Point
    size: tuple[Positive, Positive, Positive]
    heading: Annotated[float, Meta(ge=-720, le=720)] = 0.0
    kind: str = "Car"
    occlusion: Annotated[int, Meta(ge=0, le=3)] = 0
    mask: str | None = None


class FrameEntry(Strict, frozen=True):
    image: str | None = None
    name: str | None = None
    camera: CameraEntry = CameraEntry()
    depth: str | None = None
    lidar: str | None = None
    objects: tuple[ObjectEntry, ...] = ()


class LidarEntry(Strict, frozen=True):
    to_camera: Matrix
    columns: Annotated[int, Meta(ge=4, le=64)] = 4


class SplatsEntry(Strict, frozen=True):
    file: str
    up: str | Point
    scale: Positive


class KittiEntry(Strict, frozen=True):
    path: str
    speed: float = 0.0


class CarEntry(Strict, frozen=True):
    asset: str
    position: list[float] | None = None
    heading: float = 0.0
    track: list[list[float]] | None = None


class SunEntry(Strict, frozen=True):
    azimuth: float
    elevation: float
    cloud: float | None = 0.0


class SceneEntry(Strict, frozen=True):
    format_version: int = FORMAT_VERSION
    cars: tuple[CarEntry, ...] = ()
    frames: tuple[FrameEntry, ...] = ()
    camera: CameraEntry = CameraEntry()
    lidar: LidarEntry | None = None
    depth_scale: Positive | None = None
    splats: SplatsEntry | None = None
    kitti: KittiEntry | None = None
    ground_height: Metres | None = None
    sun: SunEntry | None = None
