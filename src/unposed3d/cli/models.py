"""Commands that train models."""

import os
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from unposed3d.cli.extras import require_extra
from unposed3d.cli.printing import say
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.outputs import check_apart


def prepare(
    source: Annotated[Path, arg(metavar="SOURCE")],
    /,
    out: Annotated[Path, arg(metavar="DIR")],
    max_photos: int = 16,
) -> None:
    """Mask photos or videos of many cars into a training set. Run the same command again to resume.

    Args:
        source: A folder with a photo, a video or a subfolder for each car; or a data set or manifest.
        out: The folder to write the training set to.
        max_photos: The most photos or videos to take of one car, evenly spread.
    """
    if max_photos < 1:
        raise InputError("--max-photos must be at least 1")
    check_apart(out, source)
    from unposed3d.datasets import read_cars
    from unposed3d.datasets.prepare import SKIPPED_FILE
    from unposed3d.datasets.prepare import prepare as prepare_set

    part = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))  # as torchrun sets them
    if tally := prepare_set(read_cars(source), out, max_photos, part):
        skipped = f" Skipped {tally.skipped:,} files: see {out / SKIPPED_FILE}" if tally.skipped else ""
        say(f"Wrote {out}: {tally.photos:,} photos of {tally.cars:,} cars.{skipped}")
    else:
        say(f"Process {part[0]} of {part[1]} has made its shards. The last one to finish completes {out}.")


def train(
    data: Annotated[list[Path], arg(metavar="DATA [DATA ...]")],
    /,
    out: Annotated[Path, arg(metavar="DIR")],
    start: Annotated[str | None, arg(metavar="bundled|scratch|PATH")] = None,
    steps: int | None = None,
    preset: Literal["bundled", "paper"] = "bundled",
    config: Annotated[Path | None, arg(metavar="TOML")] = None,
    only: Literal["network", "painter"] | None = None,
) -> None:
    """Tune the model to your cars, or train one from scratch. Run the same command again to resume.

    Args:
        data: Training sets from `prepare`, and data sets of posed cars with masks and sizes.
        out: The run's folder: cache, checkpoints, curves, pictures and, at the end, model.safetensors.
        start: The weights to start from. By default the bundled ones, or scratch if no DATA is from `prepare`.
        steps: The steps to train each part for.
        preset: The model's size and schedule, from scratch.
        config: Changes to the preset; see docs/training.md.
        only: From scratch, train just this part, so that two processes can each take one.
    """
    require_extra("train")
    from unposed3d.datasets.prepared import is_prepared
    from unposed3d.model.weights import load_model
    from unposed3d.training import run, tuning
    from unposed3d.training.config import load_config

    settings = load_config(preset, config, steps)
    start = start or ("bundled" if any(map(is_prepared, data)) else "scratch")
    if start == "scratch":
        weights = run.train(data, out, settings, only)
        say(f"Wrote {weights}" if weights else f"Trained the {only}. Run again without --only to finish.")
    elif only or preset != "bundled":
        raise InputError("--only and --preset are for training from scratch; add --start scratch")
    elif outcome := tuning.tune(data, out, settings, load_model(None if start == "bundled" else start)):
        from rich import print as show

        show(outcome.as_table())
        say(f"Wrote {outcome.weights}")
