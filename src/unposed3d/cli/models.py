"""Commands that train and score models."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from unposed3d.runtime.errors import InputError, ModelError


def _require_train_extra() -> None:
    if not all(find_spec(package) for package in ("accelerate", "lpips", "tensorboard")):
        raise ModelError("this command needs the `train` extra: in a checkout, pip install '.[train]'")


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
    _require_train_extra()
    from unposed3d.training.config import load_config
    from unposed3d.training.run import train as run

    weights = run(data, out, load_config(preset, config), only)
    print(f"Wrote {weights}" if weights else f"Trained the {only}. Run again without --only to finish.")


def evaluate(
    data: Annotated[Path, arg(metavar="DATA")],
    /,
    photos: tuple[int, ...] = (1, 4, 8),
    refine: bool = True,
    model: Annotated[Path | None, arg(metavar="PATH")] = None,
    out: Annotated[Path | None, arg(metavar="DIR")] = None,
    every: int = 1,
    overwrite: bool = False,
) -> None:
    """Score reconstructions of posed cars on the photos that were not inputs.

    Args:
        data: A folder of cars, each in nerfstudio's layout with masks and a size.
        photos: The numbers of input photos to try.
        refine: Skip fitting to the photos.
        model: Other weights: a file, or a training run's folder.
        out: A folder for each car's scores and for sheets of pictures.
        every: Take every nth car. 10 gives the cars that training holds out.
        overwrite: Replace the folder if it exists.
    """
    _require_train_extra()
    if every < 1 or not photos:
        raise InputError("--every must be at least 1, and --photos needs a number")
    from rich import print as show

    from unposed3d.evaluation import report

    show(report.as_table(report.evaluate(data, photos, refine, model, out, every, overwrite)))
