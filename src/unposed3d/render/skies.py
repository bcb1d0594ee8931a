"""Lights by name, which are drawn here, and lights from HDR panoramas."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import av
import torch
from torch import Tensor

from unposed3d.geometry.color import to_linear
from unposed3d.geometry.images import ramp, resize
from unposed3d.render.light import Light, panorama_directions
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike
from unposed3d.runtime.reading import reading

RGB = tuple[float, float, float]
STUDIO_SIZE, OUTDOOR_SIZE = (512, 256), (1024, 512)
WIDEST_PANORAMA, MOST_PIXELS = 2048, 16_384 * 8_192
DECODERS = {".hdr": "hdr_pipe", ".exr": "exr_pipe", ".png": "png_pipe", ".jpg": "jpeg_pipe", ".jpeg": "jpeg_pipe"}
LINEAR_SUFFIXES = (".hdr", ".exr")
SKYLINE = ((2, 0.02), (5, 0.018), (11, 0.012), (29, 0.007), (67, 0.004))  # waves: how many go round, and their height
CLOUDS = ((1.3, 0.4), (-0.9, 2.1), (3.1, -2.3), (4.7, 5.9), (-9.7, 6.1))  # waves across a ceiling of cloud


@dataclass(frozen=True)
class Outdoors:
    zenith: RGB
    horizon: RGB
    clouds: RGB
    trees: RGB
    ground: RGB
    sun_elevation: float = 45.0  # degrees
    sunlight: RGB = (0, 0, 0)
    exposure: float = 1.0

    def light(self) -> Light:
        x, y, z = panorama_directions(*OUTDOOR_SIZE)[..., None].unbind(-2)
        zenith, horizon, clouds, trees, ground = map(
            torch.tensor, (self.zenith, self.horizon, self.clouds, self.trees, self.ground)
        )
        sky = torch.lerp(zenith, horizon, (-3 * z.clamp_min(0)).exp())
        cover = sum(((a * x + b * y) / (z.abs() + 0.25) + a).sin() / math.hypot(a, b) ** 0.7 for a, b in CLOUDS)
        sky = torch.lerp(sky, clouds, ramp(torch.as_tensor(cover), 0.2, 0.9))
        skyline = 0.055 + sum(height * (count * torch.atan2(y, x) + count).sin() for count, height in SKYLINE)
        land = torch.lerp(ground, trees, ramp(z, -0.02, 0.0))
        panorama = torch.lerp(land, sky, ramp(z - skyline, -0.006, 0.014)).movedim(-1, 0)
        sun = torch.tensor([0.34, 0.94, math.tan(math.radians(self.sun_elevation))])
        return Light.of(panorama, sun, torch.tensor(self.sunlight, dtype=torch.float32)).exposed(self.exposure)


OUTDOORS = {
    "day": Outdoors(
        (0.4, 0.7, 1.5), (1.7, 2.0, 2.4), (2.6, 2.6, 2.7), (0.13, 0.16, 0.15), (0.3, 0.29, 0.28), 48, (2.1, 1.9, 1.6)
    ),
    "overcast": Outdoors((2.0, 2.05, 2.15), (1.7, 1.75, 1.8), (2.8, 2.8, 2.8), (0.1, 0.12, 0.1), (0.22, 0.22, 0.22)),
    "sunset": Outdoors(
        (0.5, 0.7, 1.3),
        (3.0, 1.9, 1.3),
        (2.2, 1.5, 1.4),
        (0.07, 0.06, 0.06),
        (0.16, 0.14, 0.14),
        9,
        (2.2, 1.1, 0.4),
        0.75,
    ),
    "night": Outdoors(
        (0.5, 0.7, 1.4),
        (2.2, 1.9, 2.0),
        (1.4, 1.4, 1.7),
        (0.05, 0.05, 0.07),
        (0.2, 0.2, 0.25),
        35,
        (0.5, 0.6, 0.8),
        0.12,
    ),
}
PRESETS = ("studio", *OUTDOORS)


def _studio() -> Light:
    """A grey floor, a pale wall that is brightest along its foot, and three long soft boxes overhead."""
    x, y, z = panorama_directions(*STUDIO_SIZE).unbind(-1)
    floor = 0.3 * (1 - 0.6 * ramp(z, -0.25, -0.02))
    wall = 1.0 + 1.6 * ramp(z, 0.4, 0.03)
    across, along = y / z.clamp_min(0.01), x / z.clamp_min(0.01)
    strips = ramp(across.abs(), 0.4, 0.36) + ramp((across.abs() - 1.3).abs(), 0.36, 0.3)
    room = torch.lerp(floor, wall, ramp(z, 0.02, 0.035)) + 3 * strips * ramp(along.abs(), 2.4, 1.6)
    return Light.of(room.expand(3, -1, -1)).exposed()


@cache
def preset(name: str) -> Light:
    return _studio() if name == "studio" else OUTDOORS[name].light()


def load_light(source: Light | PathLike) -> Light:
    """One of PRESETS, or an equirectangular panorama's file, exposed as a camera would."""
    if isinstance(source, Light):
        return source
    if isinstance(source, str) and source in PRESETS:
        return preset(source)
    path = Path(source)
    if path.suffix.lower() not in DECODERS:
        raise InputError(f"a light is {', '.join(PRESETS)}, or a panorama in {', '.join(DECODERS)}; not {source}")
    panorama = read_panorama(path)
    _, height, width = panorama.shape
    if abs(width / height - 2) > 0.1:
        raise InputError(f"{path} is {width}×{height}, but a whole panorama is twice as wide as it is high")
    if not (panorama.isfinite().all() and panorama.mean() > 1e-9):
        raise InputError(f"{path} is black, or holds values that are not finite")
    width = min(width, WIDEST_PANORAMA)
    return Light.of(resize(panorama, width, width // 2)).exposed()


def read_panorama(path: Path) -> Tensor:
    """Linear RGB [3, H, W]."""
    suffix = path.suffix.lower()
    with reading(path), path.open("rb") as file:
        try:
            with av.open(file, "r", format=DECODERS[suffix], options={"max_pixels": str(MOST_PIXELS)}) as container:
                picture = next(container.decode(video=0))
        except (av.FFmpegError, StopIteration) as error:
            raise ValueError(f"it is not a whole {suffix} picture of up to 16,384×8,192 pixels") from error
    if suffix not in LINEAR_SUFFIXES:
        return to_linear(torch.from_numpy(picture.to_ndarray(format="rgb24")).permute(2, 0, 1) / 255)
    return _float_planes(picture).clamp_min(0)


def _float_planes(picture: av.VideoFrame) -> Tensor:
    """Read as they are, since converting them to another layout would clip them at 1."""
    kind = torch.float16 if "f16" in picture.format.name else torch.float32
    planes = [torch.frombuffer(bytearray(plane), dtype=kind).view(picture.height, -1) for plane in picture.planes]
    return torch.stack([planes[index][:, : picture.width] for index in ((2, 0, 1), (0, 0, 0))[len(planes) < 3]]).float()
