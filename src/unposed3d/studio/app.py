"""Putting the page together, and turning an upload into a car."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from websockets.asyncio.server import ServerConnection

from unposed3d.asset.collection import assets_inside
from unposed3d.asset.vehicle import RECORD_FILE
from unposed3d.datasets import Car, Observation
from unposed3d.library import Library
from unposed3d.library.building import Settings, build
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike
from unposed3d.studio import cards, uploads
from unposed3d.studio.desk import Desk
from unposed3d.studio.downloads import add_downloads
from unposed3d.studio.review import Review
from unposed3d.studio.server import GuardedServer

UPLOADED, FOUND = 0.15, 0.65  # the progress bar, once the photos are here and once the car is found in them


@contextmanager
def open_studio(
    library: PathLike | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8080,
    max_upload: int = 1000,
    keep_plates: bool = False,
    model: PathLike | None = None,
) -> Iterator[str]:
    """Serve the studio while the block runs, and yield its address. `max_upload` is in megabytes."""
    if max_upload < 0:
        raise InputError(f"the upload limit can't be negative: {max_upload}")
    settings = Settings.of(True, keep_plates, None if model is None else Path(model))
    with ExitStack() as stack:
        server = GuardedServer(host, port)
        stack.callback(server.stop)
        desk = stack.enter_context(closing(Desk(server)))
        server.on_upload = partial(_take_upload, desk, settings, max_upload)
        desk.gui.add_html(cards.DROP_ZONE, order=0)
        add_downloads(desk)
        if library is not None:
            _open(desk, Path(library))
        yield server.url


def _open(desk: Desk, path: Path) -> None:
    if (path / RECORD_FILE).is_file():
        asset = path.resolve()
        desk.show(asset.name, Library(asset.parent).open(asset.name))
        return
    library = Library(path)
    library.tidy()
    if not assets_inside(path):
        raise InputError(f"{path} holds no cars to review")
    Review(desk, library)


async def _take_upload(desk: Desk, settings: Settings, limit: int, connection: ServerConnection) -> None:
    scratch = TemporaryDirectory(prefix="unposed3d-upload-")
    try:
        paths = await uploads.receive(
            connection, Path(scratch.name), limit, lambda share: desk.progress("Uploading…", share * UPLOADED)
        )
    except InputError as error:
        scratch.cleanup()
        desk.complain(error)
    else:
        desk.do(partial(_build, desk, settings, paths, scratch))


def _build(desk: Desk, settings: Settings, paths: list[Path], scratch: TemporaryDirectory[str]) -> None:
    def report(found: int) -> None:
        if found < len(paths):
            share = UPLOADED + (FOUND - UPLOADED) * found / len(paths)
            desk.progress(f"Finding the car in {paths[found].name}…", share)
        else:
            desk.progress("Building the car…", FOUND)

    report(0)
    with scratch:
        car = Car("", tuple(map(Observation, paths)))
        built = build(car, settings, report)
    desk.show(paths[0].stem, built)
