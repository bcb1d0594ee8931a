"""Drawing a vehicle to files: a turntable clip, or stills with alpha and depth."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from unposed3d.asset.vehicle import PhotoCamera, Vehicle
from unposed3d.asset.viewing import cameras_around, to_image
from unposed3d.photos.video import write_video
from unposed3d.render import render
from unposed3d.render.distorted import render_distorted
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import atomic_directory
from unposed3d.runtime.reading import read_json, reading

TURN_SECONDS = 5
MAX_SIDE, MAX_FRAMES = 16_384, 10_000


def _check_size(width: int, height: int) -> None:
    if not 2 <= min(width, height) <= max(width, height) <= MAX_SIDE:
        raise InputError(f"images must be 2 to {MAX_SIDE} pixels a side, not {width}×{height}")


def write_turntable(vehicle: Vehicle, path: Path, size: tuple[int, int], frames: int, elevation: float) -> None:
    """One turn of the car on white, as .mp4 or .gif."""
    _check_size(*size)
    if not (1 <= frames <= MAX_FRAMES and -90 < elevation < 90):
        raise InputError(f"a turntable needs 1 to {MAX_FRAMES} frames and an elevation between -90° and 90°")
    cameras = cameras_around(vehicle, [(35 + 360 * frame / frames, elevation) for frame in range(frames)], *size)

    def draw() -> Iterator[NDArray[np.uint8]]:
        for frame in range(frames):
            yield np.asarray(to_image(render(vehicle.splats, cameras[frame], background=1.0).color))

    write_video(path, draw(), fps=max(1, round(frames / TURN_SECONDS)))


def read_cameras(path: Path) -> list[PhotoCamera]:
    """A JSON list of cameras like those in vehicle.json, or a vehicle.json itself."""
    record = read_json(path)
    with reading(path):
        return [PhotoCamera.from_json(entry) for entry in (record["cameras"] if isinstance(record, dict) else record)]


def write_stills(vehicle: Vehicle, cameras: Sequence[PhotoCamera], directory: Path, overwrite: bool) -> None:
    """For each camera, an RGBA picture with straight alpha, and camera z in metres (0 off the car)."""
    if not cameras:
        raise InputError("no cameras were given")
    for camera in cameras:
        _check_size(camera.width, camera.height)
    with atomic_directory(directory, overwrite) as draft:
        for number, camera in enumerate(cameras):
            drawn = render_distorted(vehicle.splats, camera.camera, camera.distortion)
            straight = drawn.color / drawn.alpha.clamp_min(1e-4)
            to_image(torch.cat([straight, drawn.alpha[None]])).save(draft / f"{number:04}.png")
            np.save(draft / f"{number:04}.depth.npy", drawn.depth.numpy())
