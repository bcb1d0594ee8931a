"""Drawing a vehicle to files: a turntable clip, or stills with alpha and depth."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from unposed3d.asset.lighting import relight, render_lit
from unposed3d.asset.vehicle import PhotoCamera, Vehicle
from unposed3d.asset.viewing import cameras_around, staged, to_image
from unposed3d.body.lamps import brightnesses
from unposed3d.geometry import Cameras
from unposed3d.geometry.views import windowed
from unposed3d.photos.video import write_video
from unposed3d.render import render
from unposed3d.render.distorted import render_distorted
from unposed3d.render.light import Light
from unposed3d.render.skies import load_light
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike
from unposed3d.runtime.outputs import STILLS
from unposed3d.runtime.reading import read_json, reading

AS_PHOTOGRAPHED = "photo"  # as a light
TURN_SECONDS = 5
MAX_SIDE, MAX_FRAMES = 16_384, 10_000
MOST_IN_CLIP, MOST_IN_STILL = 4096 * 4096, 2**27  # pixels; an encoder holds dozens of frames at once
MOST_IN_GIF = 2**30  # pixels in all its frames, which are held until the end
TILE = 2048  # pixels a side that are drawn at a time


def _check_size(width: int, height: int, most: int) -> None:
    if not 2 <= min(width, height) <= max(width, height) <= MAX_SIDE:
        raise InputError(f"images must be 2 to {MAX_SIDE} pixels a side, not {width}×{height}")
    if width * height > most:
        raise InputError(f"{width}×{height} is too large to hold in memory; the most is {most // 10**6} megapixels")


def _checked_light(vehicle: Vehicle, light: PathLike | None, lamps: Sequence[str]) -> Light | None:
    brightnesses(lamps)
    sky = None if light is None or light == AS_PHOTOGRAPHED else load_light(light)
    if sky or lamps:
        vehicle.body_for("lighting")
    return sky


def _tiles(camera: Cameras) -> Iterator[tuple[tuple[slice, slice], Cameras]]:
    """The rows and columns of each piece of the picture, and the camera that sees just those."""
    for top, left in product(range(0, camera.height, TILE), range(0, camera.width, TILE)):
        right, bottom = min(left + TILE, camera.width), min(top + TILE, camera.height)
        window = torch.tensor([left, top, right, bottom]).float()
        yield (slice(top, bottom), slice(left, right)), windowed(camera, window, right - left, bottom - top)


def write_turntable(
    vehicle: Vehicle,
    path: Path,
    size: tuple[int, int],
    frames: int,
    elevation: float,
    light: PathLike | None = None,
    lamps: Sequence[str] = (),
) -> None:
    """One turn of the car, as .mp4 or .gif: under a light's panorama, or else on white in the studio's light."""
    _check_size(*size, MOST_IN_CLIP)
    if not (1 <= frames <= MAX_FRAMES and -90 < elevation < 90):
        raise InputError(f"a turntable needs 1 to {MAX_FRAMES} frames and an elevation between -90° and 90°")
    if path.suffix.lower() == ".gif" and frames * size[0] * size[1] > MOST_IN_GIF:
        raise InputError(f"{frames} frames of {size[0]}×{size[1]} are too many for a GIF; write an .mp4")
    sky = _checked_light(vehicle, light, lamps)
    cameras = cameras_around(vehicle, [(35 + 360 * frame / frames, elevation) for frame in range(frames)], *size)
    if is_plain := light == AS_PHOTOGRAPHED:
        vehicle = relight(vehicle, None, lamps) if lamps else vehicle

    def draw(frame: int) -> NDArray[np.uint8]:
        picture = np.empty((*size[::-1], 3), np.uint8)
        for piece, camera in _tiles(cameras[frame]):
            drawn = render(vehicle.splats, camera, 1.0).color if is_plain else staged(vehicle, camera, sky, lamps)
            picture[piece] = np.asarray(to_image(drawn))
        return picture

    write_video(path, map(draw, range(frames)), fps=max(1, round(frames / TURN_SECONDS)))


def read_cameras(path: Path) -> list[PhotoCamera]:
    """A JSON list of cameras like those in vehicle.json, or a vehicle.json itself."""
    record = read_json(path)
    with reading(path):
        return [PhotoCamera.from_json(entry) for entry in (record["cameras"] if isinstance(record, dict) else record)]


def write_stills(
    vehicle: Vehicle,
    cameras: Sequence[PhotoCamera],
    directory: Path,
    overwrite: bool,
    light: PathLike | None = None,
    lamps: Sequence[str] = (),
) -> None:
    """For each camera, an RGBA picture with straight alpha, and camera z in metres (0 off the car).

    Without a light, the car is as photographed. With one, its windows are partly clear.
    """
    if not cameras:
        raise InputError("no cameras were given")
    for photo in cameras:
        _check_size(photo.width, photo.height, MOST_IN_STILL)
    sky = _checked_light(vehicle, light, lamps)
    splats = relight(vehicle, None, lamps).splats if lamps and sky is None else vehicle.splats
    with STILLS.writing(directory, overwrite) as draft:
        for number, photo in enumerate(cameras):
            rgba, depth = (
                np.empty((photo.height, photo.width, 4), np.uint8),
                np.empty((photo.height, photo.width), "f4"),
            )
            for piece, camera in _tiles(photo.camera):
                if sky is None:
                    drawn = render_distorted(splats, camera, photo.distortion)
                else:
                    lit = render_lit(vehicle, camera, sky, lamps, photo.distortion)
                    drawn = replace(lit, alpha=lit.opacity)
                straight = drawn.color / drawn.alpha.clamp_min(1e-4)
                rgba[piece] = np.asarray(to_image(torch.cat([straight, drawn.alpha[None]])))
                depth[piece] = drawn.depth.numpy()
            Image.fromarray(rgba).save(draft / f"{number:04}.png")
            np.save(draft / f"{number:04}.depth.npy", depth)
