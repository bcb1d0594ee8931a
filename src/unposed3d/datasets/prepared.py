"""The training set that `prepare` writes: masked close-ups in shards, read one car at a time.

docs/training.md describes the files.
"""

from __future__ import annotations

import bisect
import hashlib
import io
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

from unposed3d.datasets.parsing import numbers
from unposed3d.geometry import Cameras
from unposed3d.geometry.views import View
from unposed3d.runtime.errors import InputError, brief_reason
from unposed3d.runtime.files import atomic_file
from unposed3d.runtime.reading import read_record, reading

FORMAT_VERSION = 1
INDEX_FILE = "prepared.json"


def shard_path(folder: Path, number: int) -> Path:
    return folder / f"shard-{number:06}.safetensors"


@dataclass(frozen=True)
class MaskedPhoto:
    view: View
    focal_known: bool
    posed: bool  # whether the view's camera is in the vehicle frame


class ShardWriter:
    """Collects cars, compressed, and writes them as one file."""

    def __init__(self, source_digest: str) -> None:
        self.header: dict[str, Any] = {"source": source_digest, "cars": [], "skipped": []}
        self.files: dict[str, np.ndarray] = {}

    def skip(self, car: str, file: str, reason: str) -> None:
        self.header["skipped"].append([car, file, reason])

    def add(self, name: str, size: Tensor | None, photos: Sequence[MaskedPhoto]) -> None:
        entries = []
        for photo in photos:
            key, camera = str(len(self.files) // 2), photo.view.camera
            layers = (255 * photo.view.layers).round().byte()
            self.files[f"{key}.jpg"] = _encoded(layers[:3], "JPEG", quality=95, subsampling=0)
            self.files[f"{key}.png"] = _encoded(layers[3:], "PNG")
            pose = camera.world_to_camera.tolist() if photo.posed else None
            entries.append(
                {"key": key, "intrinsics": camera.intrinsics.tolist(), "focal_known": photo.focal_known, "pose": pose}
            )
        self.header["cars"].append({"name": name, "size": None if size is None else size.tolist(), "photos": entries})

    def write(self, path: Path) -> None:
        with atomic_file(path) as draft:
            save_file(self.files, draft, {"unposed3d": json.dumps(self.header)})


def _encoded(layers: Tensor, kind: str, **options: int) -> np.ndarray:
    file = io.BytesIO()
    to_pil_image(layers).save(file, kind, **options)
    return np.frombuffer(file.getvalue(), np.uint8)


def read_header(shard: Path) -> dict[str, Any]:
    try:
        with safe_open(shard, "np") as stored:
            return json.loads(stored.metadata()["unposed3d"])
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"can't read {shard} ({brief_reason(error)}); run `prepare` again") from error


@dataclass(frozen=True)
class PreparedFrame:
    shard: Path
    entry: dict[str, Any]

    @property
    def focal_known(self) -> bool:
        with reading(self.shard):
            return bool(self.entry["focal_known"])

    @property
    def posed(self) -> bool:
        with reading(self.shard):
            return bool(self.entry["pose"])

    def load(self) -> View:
        with reading(self.shard), safe_open(self.shard, "np") as stored:
            files = [io.BytesIO(stored.get_tensor(f"{self.entry['key']}.{kind}").tobytes()) for kind in ("jpg", "png")]
            layers = torch.cat([pil_to_tensor(Image.open(file)) for file in files]) / 255
            pose = numbers(self.entry["pose"], "a pose", 4, 4) if self.posed else torch.eye(4)
            intrinsics = numbers(self.entry["intrinsics"], "the intrinsics", 3, 3)
            return View.of_layers(layers, Cameras(pose, intrinsics, layers.shape[2], layers.shape[1]))


@dataclass(frozen=True)
class PreparedCar:
    name: str  # safe as a file name, and different whenever the photos are
    size: Tensor | None
    frames: tuple[PreparedFrame, ...]

    @property
    def posed(self) -> bool:
        return self.size is not None and all(frame.posed for frame in self.frames)


def is_prepared(folder: Path) -> bool:
    return (folder / INDEX_FILE).is_file()


def write_index(folder: Path, shards: list[dict[str, Any]] | None) -> None:
    """None claims the folder for a set that isn't finished."""
    with atomic_file(folder / INDEX_FILE) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, "shards": shards}, indent=1) + "\n")


def read_index(folder: Path) -> list[dict[str, Any]] | None:
    index = read_record(folder / INDEX_FILE, FORMAT_VERSION)
    with reading(folder / INDEX_FILE):
        for shard in index["shards"] or ():
            counts = (shard["cars"], shard["photos"])
            if type(shard["source"]) is not str or not all(type(n) is int and 0 <= n < 2**32 for n in counts):
                raise ValueError("a shard needs a source, and its numbers of cars and photos")
        return None if index["shards"] is None else list(index["shards"])


class PreparedSet:
    """A sequence of cars that holds only a few counts for each shard in memory."""

    def __init__(self, folder: Path) -> None:
        shards = read_index(folder)
        if shards is None:
            raise InputError(f"{folder} is not fully prepared; run the same `prepare` command again")
        self.folder, self.shards = folder, shards
        self.starts = [0, *itertools.accumulate(shard["cars"] for shard in shards)]
        self.photos: int = sum(shard["photos"] for shard in shards)
        self.digest = hashlib.sha256(json.dumps(shards).encode()).hexdigest()[:16]

    def __len__(self) -> int:
        return self.starts[-1]

    def __iter__(self) -> Iterator[PreparedCar]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> PreparedCar:
        number = bisect.bisect_right(self.starts, index) - 1
        shard, place = self.shards[number], index - self.starts[number]
        with reading(path := shard_path(self.folder, number)):
            return _cars_in(path, shard["source"])[place]


@lru_cache(maxsize=32)
def _cars_in(shard: Path, source_digest: str) -> list[PreparedCar]:
    return [
        PreparedCar(
            f"{source_digest}-{place}",
            None if car["size"] is None else numbers(car["size"], "a size", 3),
            tuple(PreparedFrame(shard, entry) for entry in car["photos"]),
        )
        for place, car in enumerate(read_header(shard)["cars"])
    ]
