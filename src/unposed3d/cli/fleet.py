"""Commands that build and review many cars."""

import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

from tyro.conf import arg

from unposed3d.cli.extras import require_extra
from unposed3d.cli.printing import say, tell, warn
from unposed3d.runtime.errors import IncompleteError

if TYPE_CHECKING:
    from unposed3d.library import Report


def batch(
    source: Annotated[Path, arg(metavar="SOURCE")],
    /,
    out: Annotated[Path, arg(metavar="LIBRARY")],
    views: int = 8,
    refine: bool = True,
    keep_plates: bool = False,
    model: Annotated[Path | None, arg(metavar="PATH")] = None,
    overwrite: bool = False,
    scheduler: Annotated[str | None, arg(metavar="ADDRESS")] = None,
) -> None:
    """Build a library with an asset for each car of a folder or a log. Run the same command again to resume.

    Args:
        source: A folder with a photo, a video or a subfolder for each car; a KITTI or nuScenes log; or a manifest.
        out: The library: a new folder, or one that this command made.
        views: The most photos that one car is built from.
        refine: Skip fitting the cameras, shape and colours to the photos.
        keep_plates: Keep number plates instead of blanking them.
        model: Other weights: a file, or a training run's folder.
        overwrite: Rebuild the cars whose photos or settings have changed, or that another version built.
        scheduler: Build on the workers of this Dask scheduler.
    """
    if scheduler:
        require_extra("cluster")
    from unposed3d.library import build_library

    with _showing_progress() as show:
        report = build_library(
            source,
            out,
            views=views,
            refine=refine,
            keep_plates=keep_plates,
            model=model,
            overwrite=overwrite,
            scheduler=scheduler,
            on_progress=show,
        )
    say(f"{out}: {_counts(report)}")
    if report.outdated:
        warn([f"another version of unposed3d built {len(report.outdated)} of these cars; --overwrite rebuilds them"])
    for name in report.skipped:
        tell(f"skipped: {name}: there is no photo or video directly in this folder")
    if report.failed:
        raise IncompleteError(f"{len(report.failed)} of {report.total} cars failed", report.failed)


def _counts(report: "Report") -> str:
    return f"{len(report.built)} built, {len(report.kept)} already there, {len(report.failed)} failed"


@contextmanager
def _showing_progress() -> Iterator[Callable[["Report"], None]]:
    """A bar on a terminal, and a line for each car in a log."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "{task.description}")
    in_log = not console.is_interactive
    with Progress(*columns, console=console, transient=True, speed_estimate_period=600, disable=in_log) as bar:

        def show(report: "Report") -> None:
            if not bar.task_ids:
                bar.add_task("", total=report.total, completed=report.done)
            bar.update(bar.task_ids[0], completed=report.done, description=_counts(report))
            if in_log:
                tell(f"{report.done}/{report.total}: {_counts(report)}")

        try:
            yield show
        except KeyboardInterrupt:
            tell("stopping; finished cars are kept, and the same command resumes")
            raise


def studio(
    library: Annotated[Path | None, arg(metavar="LIBRARY")] = None,
    /,
    port: int = 8080,
    host: str = "127.0.0.1",
    browser: bool = True,
    max_upload: Annotated[int, arg(metavar="MEGABYTES")] = 1000,
    keep_plates: bool = False,
    model: Annotated[Path | None, arg(metavar="PATH")] = None,
) -> None:
    """Open a page to turn photos into a car, look round it and export it, or to review a library.

    Args:
        library: A library or a folder of assets to review, or one asset to look at.
        port: The port to listen on. 0 takes any free one.
        host: The address to listen on. Anyone who can reach it can use the studio.
        browser: Only print the page's address.
        max_upload: The most that one upload may hold.
        keep_plates: Keep number plates instead of blanking them.
        model: Other weights: a file, or a training run's folder.
    """
    require_extra("studio")
    from unposed3d.studio import open_studio

    with open_studio(library, host=host, port=port, max_upload=max_upload, keep_plates=keep_plates, model=model) as url:
        say(f"The studio is at {url}. Press Ctrl+C to stop it.")
        if browser:
            webbrowser.open(url)
        while not Event().wait(1):  # on Windows, Ctrl+C doesn't end an endless wait
            pass
