"""The asset. docs/assets.md describes its files."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from unposed3d.asset.body import Body
from unposed3d.asset.category import Category, category_of
from unposed3d.body.chassis import Wheel, wheels_of
from unposed3d.body.rims import Rim
from unposed3d.geometry import Cameras, Splats
from unposed3d.geometry.lens import Distortion
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike
from unposed3d.runtime.notices import Notice, NoticeKind
from unposed3d.runtime.outputs import ASSET
from unposed3d.runtime.reading import read_record, reading
from unposed3d.splatfiles import read_ply, write_ply

FORMAT_VERSION = 1
SPLATS_FILE, RECORD_FILE, BODY_FILE, PREVIEW_FILE = ("vehicle.ply", "vehicle.json", "body.safetensors", "preview.png")


@dataclass(frozen=True, eq=False)
class PhotoCamera:
    """The camera that took an upright, uncropped photo."""

    photo: str  # a file name
    width: int
    height: int
    intrinsics: NDArray[np.float32]  # [3, 3]
    world_to_camera: NDArray[np.float32]  # [4, 4], from the vehicle frame to OpenCV's axes
    distortion: Distortion | None = None
    left_out: str = ""  # why the car wasn't built from this photo, if it wasn't

    @staticmethod
    def of(photo: str, camera: Cameras, distortion: Distortion | None = None, left_out: str = "") -> PhotoCamera:
        matrices = (camera.intrinsics.numpy(), camera.world_to_camera.numpy())
        return PhotoCamera(photo, camera.width, camera.height, *matrices, distortion, left_out)

    def moved_to(self, camera: Cameras) -> PhotoCamera:
        return PhotoCamera.of(self.photo, camera, self.distortion, self.left_out)

    @property
    def camera(self) -> Cameras:
        """Without the distortion."""
        return Cameras(torch.tensor(self.world_to_camera), torch.tensor(self.intrinsics), self.width, self.height)

    @staticmethod
    def from_json(entry: dict[str, Any]) -> PhotoCamera:
        intrinsics, pose = (np.array(entry[key], np.float32) for key in ("intrinsics", "world_to_camera"))
        if intrinsics.shape != (3, 3) or pose.shape != (4, 4) or not np.isfinite([*intrinsics.flat, *pose.flat]).all():
            raise ValueError("a camera needs 3×3 intrinsics and a 4×4 world_to_camera, all finite")
        distortion = Distortion(**entry["distortion"]) if entry.get("distortion") else None
        name, width, height = str(entry.get("photo", "")), int(entry["width"]), int(entry["height"])
        return PhotoCamera(name, width, height, intrinsics, pose, distortion, str(entry.get("left_out") or ""))


@dataclass(frozen=True)
class ModelIdentity:
    name: str
    sha256: str  # of the weights' file
    terms: str


@dataclass(frozen=True, eq=False)
class Vehicle:
    """A car in metres: x forward, y left, z up, with the origin on the ground under the centre of its box."""

    splats: Splats = field(repr=False)
    length: float
    width: float  # without wing mirrors
    height: float
    model: ModelIdentity
    cameras: tuple[PhotoCamera, ...] = field(default=(), repr=False)
    warnings: tuple[str, ...] = ()  # each becomes a Notice
    body: Body | None = field(default=None, repr=False)  # None from a model without the shared surface
    preview: Image.Image | None = field(default=None, repr=False)
    confidence: float | None = None  # 0 to 1; None if the asset's file has none
    category: Category = Category.CAR
    # [4, 4], from the vehicle frame to the frame of the label that its photos' poses came from
    to_label: NDArray[np.float32] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "warnings", tuple(map(Notice.of, self.warnings)))

    @cached_property
    def wheels(self) -> tuple[Wheel, ...]:
        """Front left, front right, rear left and rear right. A vehicle without a body has none."""
        return wheels_of(self.body.shape) if self.body else ()

    @cached_property
    def wheel_splats(self) -> tuple[Tensor, ...]:
        """The indices of each wheel's splats."""
        return tuple(wheel.holds(self.splats.means).nonzero()[:, 0] for wheel in self.wheels)

    @cached_property
    def rims(self) -> tuple[Rim, ...]:
        pairs = zip(self.wheels, self.wheel_splats, strict=True)
        return tuple(Rim.of(wheel, self.splats, members) for wheel, members in pairs)

    @property
    def wheelbase(self) -> float | None:
        return self.wheels[0].centre[0] - self.wheels[2].centre[0] if self.wheels else None

    @property
    def track(self) -> float | None:
        """Between the middles of the left and right tyres, averaged over the two axles."""
        return self.wheels[0].centre[1] + self.wheels[2].centre[1] if self.wheels else None

    def body_for(self, purpose: str) -> Body:
        """The body, or an InputError that says `purpose` needs it."""
        if self.body is None:
            raise InputError(f"{purpose} needs the car's surface, and this asset has no {BODY_FILE}")
        return self.body

    def with_length(self, length: float) -> Vehicle:
        """Scaled evenly about the origin. The cameras move so that they still match their photos."""
        factor = length / self.length
        return replace(
            self,
            splats=self.splats.scaled(factor),
            length=float(length),
            width=self.width * factor,
            height=self.height * factor,
            cameras=tuple(entry.moved_to(entry.camera.scaled(factor)) for entry in self.cameras),
            body=self.body and self.body.scaled(factor),
        )

    def save(self, directory: PathLike, overwrite: bool = False) -> None:
        """Write the asset whole or not at all. `overwrite` replaces an earlier asset, and nothing else."""
        record = {
            "format_version": FORMAT_VERSION,
            "category": self.category,
            "length": self.length,
            "width": self.width,
            "height": self.height,
            "wheelbase": self.wheelbase,
            "track": self.track,
            "wheels": [asdict(wheel) for wheel in self.wheels],
            "confidence": self.confidence,
            "warnings": self.warnings,
            "warning_kinds": [Notice.of(warning).kind for warning in self.warnings],
            "to_label": self.to_label,
            "model": asdict(self.model),
            "cameras": [asdict(camera) for camera in self.cameras],
        }
        with ASSET.writing(directory, overwrite) as draft:
            write_ply(self.splats, draft / SPLATS_FILE)
            (draft / RECORD_FILE).write_text(json.dumps(record, indent=1, default=np.ndarray.tolist) + "\n")
            if self.body:
                self.body.save(draft / BODY_FILE)
            if self.preview:
                self.preview.save(draft / PREVIEW_FILE, compress_level=1)

    @staticmethod
    def load(directory: PathLike) -> Vehicle:
        folder = Path(directory)
        record = read_record(folder / RECORD_FILE, FORMAT_VERSION)
        with reading(f"the asset {folder}"):
            length, width, height = (float(record[side]) for side in ("length", "width", "height"))
            if not all(0 < side < np.inf for side in (length, width, height)):
                raise ValueError("its length, width and height must be positive")
            splats = read_ply(folder / SPLATS_FILE)
            body = Body.load(folder / BODY_FILE, len(splats))
            category = record.get("category") or (category_of(body.shape) if body else Category.CAR)
            return Vehicle(
                splats,
                length,
                width,
                height,
                model=ModelIdentity(**record["model"]),
                cameras=tuple(map(PhotoCamera.from_json, record["cameras"])),
                warnings=_read_warnings(record["warnings"], record.get("warning_kinds") or []),
                body=body,
                preview=_read_preview(folder / PREVIEW_FILE),
                confidence=None if record.get("confidence") is None else float(record["confidence"]),
                category=Category(category),
                to_label=None if record.get("to_label") is None else _read_transform(record["to_label"]),
            )


def _read_warnings(sentences: list[str], kinds: list[str]) -> tuple[Notice, ...]:
    """Older assets have no kinds, and those of a list that was edited by hand no longer match."""
    kinds = kinds if len(kinds) == len(sentences) else [NoticeKind.OTHER] * len(sentences)
    return tuple(map(Notice, sentences, map(NoticeKind, kinds)))


def _read_transform(rows: Any) -> NDArray[np.float32]:
    matrix = np.array(rows, np.float32)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all():
        raise ValueError("its to_label must be a 4×4 matrix of finite numbers")
    return matrix


def _read_preview(path: Path) -> Image.Image | None:
    if not path.exists():
        return None
    with Image.open(path) as image:
        return image.copy()
