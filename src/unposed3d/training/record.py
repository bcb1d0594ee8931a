"""run.json, which ties a run's folder to its data and settings."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import atomic_file
from unposed3d.runtime.outputs import check_resumable
from unposed3d.runtime.reading import read_record, reading
from unposed3d.training.config import TrainConfig

FORMAT_VERSION = 1


def claim_run(out: Path, config: TrainConfig, sources: Mapping[str, object]) -> None:
    """Record the run's settings, or check that they are those of the run being resumed."""
    path = out / "run.json"
    settings = json.loads(json.dumps({"format_version": FORMAT_VERSION, **sources, **asdict(config)}))
    check_resumable(out, path.name)
    if not path.exists():
        with atomic_file(path) as draft:
            draft.write_text(json.dumps(settings, indent=1))
    # A setting that the record lacks had its default.
    defaults = json.loads(json.dumps(asdict(TrainConfig())))
    recorded = defaults | read_record(path, FORMAT_VERSION)
    with reading(path):
        recorded["model"] = defaults["model"] | recorded["model"]
    if changed := [key for key in settings | recorded if recorded.get(key) != settings.get(key)]:
        raise InputError(f"{out} holds a run with other settings ({', '.join(changed)}); choose another --out")
