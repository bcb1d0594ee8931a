"""An output folder that one run at a time writes to, and that only the same job may go on with."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from unposed3d.asset.vehicle import RECORD_FILE
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.outputs import check_resumable
from unposed3d.runtime.reading import read_record, reading
from unposed3d.scene.augmenting import kitti_copy
from unposed3d.scene.augmenting.filling import Filling
from unposed3d.scene.augmenting.kitti_copy import Source
from unposed3d.scene.harmonizing import Teacher

FORMAT_VERSION = 1
RECIPE_FILE, LOCK_FILE = "augment.json", ".augment.lock"
SCRAPS = ".unposed3d-*.partial"


def recipe_of(filling: Filling, data: Source, assets: Sequence[Path], teacher: Teacher | None) -> dict[str, Any]:
    """What must stay the same for a run to be resumed."""
    digests = {"data": hashlib.sha256(json.dumps(data.splits).encode()), "library": hashlib.sha256()}
    with reading("the data set or the library"):
        for frame in data.labelled:
            digests["data"].update(f"{frame.name} {frame.lidar.stat().st_size}".encode() + frame.labels.read_bytes())
        for asset in assets:
            digests["library"].update(bytes(Path(asset.name)) + (asset / RECORD_FILE).read_bytes())
    named = None if teacher is None else getattr(teacher, "__qualname__", type(teacher).__qualname__)
    return asdict(filling) | {"teacher": named} | {key: digest.hexdigest() for key, digest in digests.items()}


@contextmanager
def working_in(out: Path, recipe: dict[str, Any]) -> Iterator[None]:
    record = out / RECIPE_FILE
    if record.exists():
        before = read_record(record, FORMAT_VERSION)
        with reading(record):
            if changed := [key for key in recipe if before[key] != recipe[key]]:
                raise InputError(f"{out} was started with another {changed[0]} setting; choose a new directory")
    else:
        check_resumable(out, RECIPE_FILE)
        kitti_copy.write_text(record, json.dumps({"format_version": FORMAT_VERSION, **recipe}, indent=1) + "\n")
    try:
        with FileLock(out / LOCK_FILE, timeout=0):
            for scrap in list(out.rglob(SCRAPS)):
                shutil.rmtree(scrap)
            yield
    except Timeout as error:
        raise InputError(f"another run is writing to {out}; wait for it to end") from error
