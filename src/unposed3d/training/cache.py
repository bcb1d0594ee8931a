"""Per-car results that are computed once and kept on disk."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Protocol, TypeVar
from urllib.parse import quote

from rich.progress import track
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from unposed3d.geometry.views import View
from unposed3d.runtime.digests import digest
from unposed3d.runtime.files import atomic_file
from unposed3d.runtime.seeding import seeded

Record = dict[str, Tensor]
LONGEST_STEM = 240  # bytes


class Named(Protocol):
    @property
    def name(self) -> str: ...


class Loadable(Protocol):
    def load(self) -> View: ...


class KnownCar(Named, Protocol):
    """A car of known size whose views load with their cameras in its vehicle frame."""

    @property
    def size(self) -> Tensor: ...

    @property
    def frames(self) -> Sequence[Loadable]: ...


Car = TypeVar("Car", bound=Named)


@dataclass(frozen=True)
class CarCache(Generic[Car]):
    """A record is made again when its car's files or labels have changed."""

    folder: Path
    compute: Callable[[Car], Record]
    seed: int
    _checked: set[str] = field(default_factory=set, init=False, repr=False, compare=False)  # the cars' names

    def __getitem__(self, car: Car) -> Record:
        """The car's record, mapped from disk rather than read into memory."""
        stem = quote(car.name, safe=" ", errors="surrogatepass")
        path = self.folder / f"{stem if len(stem) <= LONGEST_STEM else digest(car.name)}.safetensors"
        if car.name not in self._checked or not path.exists():
            self._update(path, car)
            self._checked.add(car.name)
        return load_file(path)

    def _update(self, path: Path, car: Car) -> None:
        wanted = {"car": digest(car)}
        try:
            with safe_open(path, "pt") as stored:
                found = stored.metadata() or {}
        except (OSError, SafetensorError):  # missing, or cut off by a power failure
            found = None
        if found == wanted:
            return
        if found == {}:  # version 0.2 kept no digest, and its run's checkpoints were trained on this record
            record = {name: tensor.clone() for name, tensor in load_file(path).items()}
        else:
            with seeded(self.seed, self.folder.name, car.name):
                record = {name: tensor.contiguous() for name, tensor in self.compute(car).items()}
        with atomic_file(path) as draft:
            save_file(record, draft, wanted)

    def fill(self, cars: Iterable[Car]) -> None:
        for car in track(cars, f"Preparing {self.folder.name}"):
            self[car]
