"""Handing the car on show to the browser, in any format."""

from __future__ import annotations

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import viser

from unposed3d.asset import Vehicle
from unposed3d.exporters import FORMATS, export
from unposed3d.library.naming import plain_name
from unposed3d.studio import cards
from unposed3d.studio.desk import Desk

EXPORT_ORDER = 4
ASSET = "asset"
SUMMARIES = {name: format.summary for name, format in FORMATS.items()}
SUMMARIES[ASSET] = "The asset's folder, for unposed3d's own commands"


def packed(name: str, vehicle: Vehicle, format: str) -> tuple[str, bytes]:
    """A file's name and contents. A format that is a folder comes zipped."""
    stem, suffixes = plain_name(name), () if format == ASSET else FORMATS[format].suffixes
    with TemporaryDirectory() as scratch:
        path = Path(scratch, f"{stem}-{format}{''.join(suffixes[:1])}")
        if format == ASSET:
            vehicle.save(path)
        else:
            export({stem: vehicle}, format, path)
        if path.is_dir():
            path = Path(shutil.make_archive(str(path), "zip", path))
        return path.name, path.read_bytes()


def add_downloads(desk: Desk) -> None:
    with desk.gui.add_folder("Export", order=EXPORT_ORDER, visible=False) as folder:
        menu = desk.gui.add_dropdown("Format", list(SUMMARIES))
        summary = desk.gui.add_html(cards.aside(SUMMARIES[menu.value]))
        button = desk.gui.add_button("Download", icon=viser.Icon.DOWNLOAD)

    @menu.on_update
    def _(_: object) -> None:
        summary.content = cards.aside(SUMMARIES[menu.value])

    @button.on_click
    def _(event: viser.GuiEvent[Any]) -> None:
        client, shown, format = event.client, desk.shown, menu.value

        def send() -> None:
            if client and shown:
                desk.progress(f"Writing {format}…", 0.5)
                client.send_file_download(*packed(shown[0], shown[1].vehicle, format), save_immediately=True)

        desk.do(send)

    def refresh() -> None:
        folder.visible = desk.shown is not None

    desk.on_show.append(refresh)
