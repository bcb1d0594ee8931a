"""From a scene's JSON file, and the files that it names, to a scene and its cars."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch
from msgspec.structs import asdict
from PIL import Image
from torch import Tensor

from unposed3d.datasets.parsing import numbers, relative_path
from unposed3d.geometry import Cameras, look_at
from unposed3d.geometry.lens import Distortion
from unposed3d.geometry.transform import Similarity
from unposed3d.photos import Photo, load_mask, load_photo
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike
from unposed3d.runtime.reading import read_json, reading
from unposed3d.scene.cars.placing import Placement
from unposed3d.scene.description.entries import (
    FORMAT_VERSION,
    CameraEntry,
    FrameEntry,
    LidarEntry,
    Matrix,
    ObjectEntry,
    SceneEntry,
)
from unposed3d.scene.measuring.daylight import Sun
from unposed3d.scene.world.boxes import Box
from unposed3d.scene.world.frames import Frame, RealObject, Sweep, check_pose
from unposed3d.scene.world.scene import Scene, lens_matrix, levelled, mounted
from unposed3d.splatfiles import read_splats

POSES = MOUNTED, MATRIX, AIMED = {"height", "pitch"}, {"world_to_camera"}, {"position", "look_at"}


@dataclass(frozen=True)
class Description:
    scene: Scene
    cars: list[Placement]
    sun: Sun | None


def read_description(path: PathLike) -> Description:
    """Paths in the file are relative to its folder. A frame's own files are read when it is needed."""
    path = Path(path)
    record = read_json(path)
    with reading(path):
        if isinstance(record, dict) and record.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise InputError(f"{path} was written for a newer unposed3d; upgrade to open it")
        try:
            entry = msgspec.convert(record, SceneEntry, strict=False)  # so 1242.0 is a whole number
        except msgspec.ValidationError as error:
            raise ValueError(error) from error
        cars = [Placement(_beside(path, car.asset), car.position, car.heading, car.track) for car in entry.cars]
        sun = Sun(entry.sun.azimuth, entry.sun.elevation, entry.sun.cloud) if entry.sun else None
        scene = _scene(entry, path)
    return Description(replace(scene, ground_height=entry.ground_height, files=(path, *scene.files)), cars, sun)


def _beside(scene_file: Path, text: str) -> Path:
    return relative_path(scene_file.parent, text or ".")


def _scene(entry: SceneEntry, path: Path) -> Scene:
    if entry.kitti:
        if entry.frames or entry.splats:
            raise ValueError("`kitti` goes with neither `frames` nor `splats`")
        return Scene.from_kitti(_beside(path, entry.kitti.path), entry.kitti.speed)
    names = [frame.name or _beside(path, frame.image or f"{n:06}").stem for n, frame in enumerate(entry.frames)]
    if not names:
        raise ValueError("it needs `frames` or `kitti`")
    if max(Counter(names).values()) > 1:
        raise ValueError(f"two frames are called {Counter(names).most_common(1)[0][0]}; give each a `name`")
    if entry.splats is None:
        frames = [
            partial(_read_frame, entry, frame, name, path) for frame, name in zip(entry.frames, names, strict=True)
        ]
        return Scene(frames, files=tuple(_beside(path, file) for frame in entry.frames for file in _files(frame)))

    to_world, blanks = levelled(entry.splats.up, entry.splats.scale), []
    for frame, name in zip(entry.frames, names, strict=True):
        if any(_files(frame)) or frame.objects or not (size := frame.camera.size or entry.camera.size):
            raise ValueError("a splat scene's frames have only a `name` and a `camera`, which needs a `size`")
        blanks.append(Frame.blank(name, *_camera(frame.camera, entry.camera, size, to_world)))
    file = _beside(path, entry.splats.file)
    return Scene(blanks, splats=to_world.splats(read_splats(file)), to_world=to_world, files=(file,))


def _files(frame: FrameEntry) -> Iterator[str]:
    return filter(None, (frame.image, frame.depth, frame.lidar, *(thing.mask for thing in frame.objects)))


def _camera(
    own: CameraEntry, shared: CameraEntry, size: tuple[int, int], to_world: Similarity
) -> tuple[Cameras, Distortion | None]:
    """What a frame's own entry leaves out comes from the shared one, but for another way to give the pose."""
    given, defaults = (
        {key: value for key, value in asdict(each).items() if value is not None} for each in (own, shared)
    )
    ways = [way for way in POSES if way & given.keys()] or [way for way in POSES if way & defaults.keys()]
    camera = CameraEntry(**defaults | given)
    if camera.intrinsics is None:
        raise ValueError("a camera needs `intrinsics`")
    unposed = Cameras(torch.eye(4), lens_matrix(camera.intrinsics), *size)
    if ways == [MOUNTED] and camera.height is not None:
        posed = replace(unposed, world_to_camera=mounted(camera.height, camera.pitch or 0.0))
    elif ways == [MATRIX] and camera.world_to_camera is not None:
        posed = to_world.cameras(replace(unposed, world_to_camera=_pose(camera.world_to_camera, "world_to_camera")))
    elif ways == [AIMED] and camera.position and camera.look_at:
        eye, target = to_world.points(torch.tensor([camera.position, camera.look_at]))
        if (target - eye)[:2].norm() < 1e-4:
            raise ValueError("a camera's `look_at` can't be at, over or under its `position`; give `world_to_camera`")
        posed = replace(unposed, world_to_camera=look_at(eye, target))
    else:
        raise ValueError(
            "a camera needs one of `height` and any `pitch`, `world_to_camera`, or `position` with `look_at`"
        )
    return posed, camera.distortion


def _pose(matrix: Matrix, name: str) -> Tensor:
    """From 4×4 numbers, or from the first three rows."""
    values = np.ravel(np.array(matrix, float)).tolist()
    pose = numbers(values + [0, 0, 0, 1] * (len(values) == 12), name, 4, 4)
    check_pose(pose, name)
    return pose


def _read_frame(scene: SceneEntry, frame: FrameEntry, name: str, path: Path) -> Frame:
    with reading(f"{path}, frame {name},"):
        if frame.image is None:
            raise ValueError("it needs an `image`")
        photo = load_photo(_beside(path, frame.image))
        size = (photo.width, photo.height)
        if (calibrated := frame.camera.size or scene.camera.size or size) != size:
            raise ValueError(f"its image is {size[0]}×{size[1]}, but its camera is {calibrated[0]}×{calibrated[1]}")
        camera, distortion = _camera(frame.camera, scene.camera, size, Similarity())
        sweep = _read_sweep(_beside(path, frame.lidar), scene.lidar, camera) if frame.lidar else None
    depth = _read_depth(_beside(path, frame.depth), scene.depth_scale) if frame.depth else None
    objects = tuple(_read_object(thing, path, photo) for thing in frame.objects)
    return Frame(name, photo.pixels, camera, distortion, sweep, depth, objects)


def _read_object(thing: ObjectEntry, path: Path, photo: Photo) -> RealObject:
    mask = load_mask(_beside(path, thing.mask), photo) if thing.mask else None
    return RealObject(thing.kind, Box(thing.position, thing.size, thing.heading), thing.occlusion, mask)


def _read_sweep(path: Path, lidar: LidarEntry | None, camera: Cameras) -> Sweep:
    if lidar is None:
        raise ValueError("its sweep needs the scene's `lidar`, with `to_camera`")
    to_camera = _pose(lidar.to_camera, "the lidar's to_camera")
    with reading(f"the lidar sweep {path}"):
        data = path.read_bytes()
        if len(data) % (4 * lidar.columns):
            raise ValueError(f"it is cut off, or its points aren't {lidar.columns} float32 each")
    rows = torch.from_numpy(np.frombuffer(data, "<f4").reshape(-1, lidar.columns).copy())
    return Sweep(rows, camera.world_to_camera.inverse() @ to_camera)


def _read_depth(path: Path, scale: float | None) -> Tensor:
    with reading(f"the depth map {path}"):
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                values = np.lib.format.read_array(file, allow_pickle=False)
        else:
            with Image.open(path, formats=("PNG", "TIFF")) as image:
                values = np.array(image)
        if values.dtype.kind != "f" and scale is None:
            raise ValueError("it holds whole numbers, so the scene needs a `depth_scale`: how many make a metre")
        return torch.from_numpy(values.squeeze().astype(np.float32) / (scale or 1)).nan_to_num(0, 0, 0)
