"""Going through a library's cars, the least confident first."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import viser

from unposed3d.asset.collection import Status
from unposed3d.library import Library
from unposed3d.library.building import Built
from unposed3d.studio import cards
from unposed3d.studio.desk import Desk

REVIEW_ORDER = 2
GREEN, SLATE, RED = (21, 128, 61), (71, 85, 105), (185, 28, 28)


class Review:
    def __init__(self, desk: Desk, library: Library) -> None:
        self._desk, self._library = desk, library
        self._cars = sorted(library.entries().values(), key=lambda entry: entry.confidence or 0.0)
        self._place = 0
        self._opened: Built | None = None
        labels = [f"{number} of {len(self._cars)}: {entry.name}" for number, entry in enumerate(self._cars, 1)]
        gui = desk.gui
        with gui.add_folder("Library", order=REVIEW_ORDER):
            self._menu = gui.add_dropdown("Car", labels)
            steps = gui.add_button_group("Go to", ("Previous", "Next"))
            self._verdict = gui.add_html("")
            self._buttons = [
                self._add_decision("Accept", "Y", GREEN, viser.Icon.CHECK, partial(self._decide, Status.ACCEPTED)),
                self._add_decision("Flip", "F", SLATE, viser.Icon.ARROWS_EXCHANGE, self._flip),
                self._add_decision("Reject", "X", RED, viser.Icon.X, partial(self._decide, Status.REJECTED)),
            ]

        @self._menu.on_update
        def _(event: viser.GuiEvent[Any]) -> None:
            if event.client:  # not our own change of it
                desk.do(partial(self._open, labels.index(self._menu.value)))

        steps.on_click(lambda _: desk.do(partial(self._step, 1 if steps.value == "Next" else -1)))
        desk.on_show.append(self._refresh)
        desk.do(partial(self._open, self._next_unreviewed(0) or 0))

    def _add_decision(
        self, label: str, key: Any, color: tuple[int, int, int], icon: viser.IconName, decide: Callable[[int], None]
    ) -> viser.GuiButtonHandle:
        def trigger(_: object) -> None:
            if not button.disabled:  # the car is chosen now, since the worker may be about to show another
                self._desk.do(partial(decide, self._place))

        button = self._desk.gui.add_button(f"{label} ({key})", color=color, icon=icon)
        button.on_click(trigger)
        self._desk.gui.add_command(label, hotkey=key, icon=icon).on_trigger(trigger)
        return button

    def _open(self, place: int) -> None:
        """A car that can't be read still gets its turn, on an empty stage, so that it can be rejected."""
        entry, built = self._cars[place], None
        try:
            built = self._library.open(entry.folder)
        finally:
            self._place, self._opened = place, built
            self._menu.value = self._menu.options[place]  # type: ignore[misc]
            self._desk.show(entry.name, built)

    def _step(self, by: int) -> None:
        self._open((self._place + by) % len(self._cars))

    def _decide(self, status: Status, place: int) -> None:
        self._cars[place] = self._library.set_status(self._cars[place].folder, status)
        following = self._next_unreviewed(place)
        if following is None:
            self._refresh()
        else:
            self._open(following)

    def _flip(self, place: int) -> None:
        self._cars[place] = self._library.flip(self._cars[place].folder)
        self._open(place)

    def _next_unreviewed(self, start: int) -> int | None:
        places = (*range(start, len(self._cars)), *range(start))
        return next((place for place in places if self._cars[place].status == Status.UNREVIEWED), None)

    def _refresh(self) -> None:
        is_upload = self._desk.shown is not None and self._desk.shown[1] is not self._opened
        for button in self._buttons:
            button.disabled = is_upload
        reviewed = sum(entry.status != Status.UNREVIEWED for entry in self._cars)
        self._verdict.content = "" if is_upload else cards.verdict(self._cars[self._place], reviewed, len(self._cars))
