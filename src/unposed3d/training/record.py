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
    before = read_record(path, FORMAT_VERSION) if path.exists() else {}
    if before:
        # A setting that an older record lacks had its default, and a source that it lacks is taken on trust.
        defaults = json.loads(json.dumps(asdict(TrainConfig())))
        recorded = {key: settings[key] for key in sources} | defaults | before
        with reading(path):
            recorded["model"] = defaults["model"] | recorded["model"]
        if changed := [key for key in settings | recorded if recorded.get(key) != settings.get(key)]:
            raise InputError(
                f"{out} holds a run with other data or settings ({', '.join(changed)}); choose another --out"
            )
    if not before or sources.keys() - before.keys():
        with atomic_file(path) as draft:
            draft.write_text(json.dumps(settings, indent=1))
