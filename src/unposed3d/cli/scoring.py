"""The command that scores models."""

from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from unposed3d.cli.extras import require_extra
from unposed3d.runtime.errors import InputError


def evaluate(
    data: Annotated[Path, arg(metavar="DATA")],
    /,
    benchmark: Annotated[str | None, arg(metavar="NAME")] = None,
    photos: Annotated[tuple[int, ...] | None, arg(metavar="N [N ...]")] = None,
    endings: Annotated[tuple[str, ...] | None, arg(metavar="TEXT [TEXT ...]")] = None,
    library: Annotated[Path | None, arg(metavar="DIR")] = None,
    refine: bool = True,
    model: Annotated[Path | None, arg(metavar="PATH")] = None,
    out: Annotated[Path | None, arg(metavar="DIR")] = None,
    every: int = 1,
    overwrite: bool = False,
) -> None:
    """Score reconstructions against a data set's labels, and on the photos that were not inputs.

    Args:
        data: A data set in any layout of docs/datasets.md. By default, its layout chooses the benchmark.
        benchmark: turntable, street, likeness, wild, scans, headings, confidence, insertion or harmonization.
        photos: The numbers of input photos to try. By default 1 4 8 for turntable, and 1 4 for scans.
        endings: For wild, how the names of the cars to score end, or `all`. By default 0 5.
        library: For insertion, the assets to insert.
        refine: Skip fitting to the photos.
        model: Other weights: a file, or a training run's folder.
        out: A folder for each car's scores and for sheets of pictures.
        every: Take every nth car. 10 gives the cars that training holds out.
        overwrite: Replace an earlier report.
    """
    require_extra("train")
    if every < 1 or () in (photos, endings):
        raise InputError("--every must be at least 1, and --photos and --endings need a value")
    from rich import print as show

    from unposed3d.evaluation import report
    from unposed3d.evaluation.results import Job

    job = Job(data, refine, model, every, photos=photos, endings=endings, library=library)
    show(report.evaluate(job, benchmark, out, overwrite).table())
