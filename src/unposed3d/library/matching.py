"""Which of a library's cars each car of a source is, whatever either is called by now."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from unposed3d.asset.collection import Entry
from unposed3d.datasets import Car
from unposed3d.library.building import Settings
from unposed3d.library.views import best_views
from unposed3d.runtime.digests import digest


@dataclass(frozen=True)
class Candidate:
    """A car of the source."""

    car: Car
    chosen: Car  # with only its best views

    @staticmethod
    def of(car: Car, views: int, neighbours: bool = True) -> Candidate:
        """The chosen views get absolute paths, since a worker has its own current directory."""
        frames = (
            replace(frame, photo=frame.photo.absolute(), mask=frame.mask and frame.mask.absolute())
            for frame in best_views(car.frames, views, car.size, neighbours)
        )
        return Candidate(car, replace(car, frames=tuple(frames)))

    @cached_property
    def photo_digests(self) -> tuple[str, ...]:
        return tuple(sorted(_photo_digests(self.chosen)))

    def inputs(self, settings: Settings) -> str:
        """A digest of all that the user gives. Renaming photos reorders them, so their order doesn't count."""
        weights = settings.model and settings.sha256  # the bundled ones are part of the product
        return digest(self._contents, settings.refine, settings.keep_plates, weights)

    @property
    def depends_on_version(self) -> bool:
        """Whether another version may have read other labels for it, or chosen other views."""
        has_labels = any(frame.box or frame.intrinsics is not None for frame in self.car.frames)
        return has_labels or len(self.chosen.frames) < len(self.car.frames)

    def shows(self, entry: Entry) -> bool:
        """Whether this has most of the photos that a library's car was built from, as far as can be told."""
        if not entry.photo_digests:  # version 0.2's, which `upgrading` didn't recognise
            return self.depends_on_version
        return 2 * len(self.all_photo_digests.intersection(entry.photo_digests)) > len(entry.photo_digests)

    @cached_property
    def all_photo_digests(self) -> set[str]:
        return _photo_digests(self.car)

    @cached_property
    def _contents(self) -> str:
        return digest(sorted(map(digest, self.chosen.frames)), replace(self.chosen, name="", frames=(), scan=None))


def _photo_digests(car: Car) -> set[str]:
    return {digest(frame.photo, frame.box) for frame in car.frames}  # the cars of a log share their photos


def match(candidates: Sequence[Candidate], entries: Iterable[Entry], settings: Settings) -> dict[str, Entry]:
    """The library's car for each name that has one: by all its inputs, or else most of its photos, or else its name."""
    free = {entry.folder: entry for entry in entries if entry.inputs}
    by_inputs, by_photo, by_name = (defaultdict[str | None, list[Entry]](list) for _ in range(3))
    for entry in free.values():
        by_inputs[entry.inputs].append(entry)
        by_name[entry.name].append(entry)
        for photo in entry.photo_digests:
            by_photo[photo].append(entry)

    def with_its_inputs(candidate: Candidate) -> list[Entry]:
        return by_inputs[candidate.inputs(settings)]

    def with_its_photos(candidate: Candidate) -> list[Entry]:
        sharing = {entry.folder: entry for photo in candidate.all_photo_digests for entry in by_photo[photo]}
        return [entry for _, entry in sorted(sharing.items()) if candidate.shows(entry)]

    def with_its_name(candidate: Candidate) -> list[Entry]:
        return by_name[candidate.car.name]

    matches: dict[str, Entry] = {}

    def pair(alike: Callable[[Candidate], list[Entry]], same_name: bool) -> None:
        for candidate in candidates:
            name = candidate.car.name
            for entry in alike(candidate) if free and name not in matches else ():
                if entry.folder in free and (entry.name == name or not same_name):
                    matches[name] = free.pop(entry.folder)
                    break

    for alike in (with_its_inputs, with_its_photos, with_its_name):
        pair(alike, same_name=True)
        pair(alike, same_name=False)
    return matches
