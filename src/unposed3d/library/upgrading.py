"""Recognising the cars of a library that version 0.2 built, whose digests saw only the start of each file."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from unposed3d.asset.collection import Entry
from unposed3d.asset.vehicle import RECORD_FILE
from unposed3d.datasets import Car
from unposed3d.library.building import Settings
from unposed3d.library.matching import Candidate

SAMPLED_BYTES = 1 << 16


def upgrades(
    library: Path, entries: Iterable[Entry], cars: Sequence[Car], views: int, settings: Settings
) -> dict[str, dict[str, Any]]:
    """Today's digests, by folder, for each such car whose photos and labels are those of one of `cars`."""
    old = [entry for entry in entries if entry.inputs and not entry.photo_digests]
    weights = {sha256 for entry in old for sha256 in _weights_of(library / entry.folder)}
    candidates = [Candidate.of(car, views, neighbours=False) for car in cars] if weights else []
    known = {
        inputs: (candidate, used)
        for candidate in candidates
        for inputs, used in _old_digests(candidate.chosen, settings, weights)
    }
    found = ((entry.folder, *known[entry.inputs]) for entry in old if entry.inputs in known)
    return {
        folder: {"inputs": candidate.inputs(used), "photo_digests": candidate.photo_digests}
        for folder, candidate, used in found
    }


def _weights_of(asset: Path) -> Iterator[str]:
    with suppress(OSError, ValueError, KeyError, TypeError):  # opening it names the cause
        yield str(json.loads((asset / RECORD_FILE).read_bytes())["model"]["sha256"])


def _old_digests(car: Car, settings: Settings, weights: set[str]) -> Iterator[tuple[str, Settings]]:
    """The car's digest under each choice of settings that it may have been built with."""
    frames = [
        (_sample(frame.photo), frame.mask and _sample(frame.mask), frame.box, frame.distortion) for frame in car.frames
    ]
    numbers = [car.size, *(matrix for frame in car.frames for matrix in (frame.intrinsics, frame.pose))]
    rounded = [f"{value:z.2f}" for tensor in numbers if tensor is not None for value in tensor.flatten().tolist()]
    for refine, keep_plates, sha256 in product((True, False), (True, False), weights):
        inputs = hashlib.sha256(repr((frames, rounded, refine, keep_plates, sha256)).encode()).hexdigest()[:16]
        yield inputs, replace(settings, refine=refine, keep_plates=keep_plates, sha256=sha256)


def _sample(path: Path | None) -> tuple[int, str] | None:
    with suppress(OSError):
        if path and path.is_file():
            with path.open("rb") as file:
                return path.stat().st_size, hashlib.sha256(file.read(SAMPLED_BYTES)).hexdigest()
    return None
