"""What every part of the page shares: the car on show, a line of news, and one thread that does the work."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import viser

from unposed3d.library.building import Built
from unposed3d.runtime.errors import NoVehicleError, Unposed3dError, brief_reason
from unposed3d.studio import cards
from unposed3d.studio.stage import Stage

NEWS_ORDER, CAR_ORDER = 1, 3  # places in the side panel


class Desk:
    def __init__(self, server: viser.ViserServer) -> None:
        self.gui, self._stage = server.gui, Stage(server)
        self.shown: tuple[str, Built] | None = None
        self.on_show: list[Callable[[], None]] = []
        self._worker = ThreadPoolExecutor(1)
        self._news = self.gui.add_html("", order=NEWS_ORDER)
        self._bar = self.gui.add_progress_bar(0, animated=True, visible=False, order=NEWS_ORDER + 0.5)
        self._card = self.gui.add_html("", order=CAR_ORDER)
        self.gui.main_panel.dock_right()
        self.gui.main_panel.set_width(310)
        photos = self.gui.add_panel()
        with photos.add_tab("Photos", viser.Icon.PHOTO):
            self._gallery = self.gui.add_html(cards.gallery(()))
        photos.dock_left()
        photos.set_width(250)

    def do(self, action: Callable[[], object]) -> None:
        """Run `action` after those asked for earlier, and put any failure on the page."""
        self._worker.submit(self._attempt, action)

    def show(self, name: str, built: Built | None) -> None:
        """Put a car on the stage. With None, clear it."""
        self.shown = (name, built) if built else None
        self._stage.show(built.vehicle if built else None)
        self._gallery.content = cards.gallery(built.photos if built else ())
        self._card.content = cards.car(name, built.vehicle) if built else ""
        for callback in self.on_show:
            callback()

    def progress(self, text: str, share: float) -> None:
        self._news.content = cards.notice(text, "progress")
        self._bar.value, self._bar.visible = 100 * share, True  # type: ignore[misc]

    def complain(self, error: Exception) -> None:
        text = str(error)
        if not isinstance(error, Unposed3dError):
            traceback.print_exception(error)
            text = f"something went wrong ({brief_reason(error)}); the terminal has the details"
        hint = f" {cards.BOX_HINT}" if isinstance(error, NoVehicleError) else ""
        self._news.content, self._bar.visible = cards.notice(f"That didn't work: {text}.{hint}", "error"), False

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            self.complain(error)
        else:
            self._news.content, self._bar.visible = "", False
