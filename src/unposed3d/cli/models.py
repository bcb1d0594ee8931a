"""Commands that train models."""

from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from unposed3d.cli.extras import require_extra


def train(
    data: Annotated[Path, arg(metavar="DATA")],
    /,
    out: Annotated[Path, arg(metavar="DIR")],
    preset: Literal["bundled", "paper"] = "bundled",
    config: Annotated[Path | None, arg(metavar="TOML")] = None,
    only: Literal["network", "painter"] | None = None,
) -> None:
    """Train a model on posed cars. Run the same command again to resume.

    Args:
        data: A folder of cars, each in nerfstudio's layout with masks and a size.
        out: The run's folder: cache, checkpoints, curves, pictures and, at the end, model.safetensors.
        preset: The model's size and schedule.
        config: Changes to the preset; see docs/training.md.
        only: Train just this part, so that two processes can each take one.
    """
    require_extra("train")
    from unposed3d.training.config import load_config
    from unposed3d.training.run import train as run

    weights = run(data, out, load_config(preset, config), only)
    print(f"Wrote {weights}" if weights else f"Trained the {only}. Run again without --only to finish.")
