"""The command that scores models."""

from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from unposed3d.cli.extras import require_extra
from unposed3d.runtime.errors import InputError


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
    require_extra("train")
    if every < 1 or not photos:
        raise InputError("--every must be at least 1, and --photos needs a number")
    from rich import print as show

    from unposed3d.evaluation import report

    show(report.as_table(report.evaluate(data, photos, refine, model, out, every, overwrite)))
