"""Telling whether a library's car was built from the same inputs."""

import hashlib
from pathlib import Path

from unposed3d.datasets import Car
from unposed3d.library.building import Settings

SAMPLED_BYTES = 1 << 16


def digest(car: Car, settings: Settings) -> str:
    """A text that changes with the car's photos, labels or settings, but not when its files are copied or moved."""
    frames = [
        (_sample(frame.photo), frame.mask and _sample(frame.mask), frame.box, frame.distortion) for frame in car.frames
    ]
    numbers = [car.size, *(matrix for frame in car.frames for matrix in (frame.intrinsics, frame.pose))]
    rounded = [f"{value:z.2f}" for tensor in numbers if tensor is not None for value in tensor.flatten().tolist()]
    facts = (frames, rounded, settings.refine, settings.keep_plates, settings.sha256)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _sample(path: Path) -> tuple[int, str] | None:
    """A file's size and the hash of its start, so that resuming doesn't read the whole fleet again."""
    try:
        with path.open("rb") as file:
            return path.stat().st_size, hashlib.sha256(file.read(SAMPLED_BYTES)).hexdigest()
    except OSError:  # building it names the cause
        return None
