"""Per-car results that are computed once and kept on disk."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar
from urllib.parse import quote

from rich.progress import track
from safetensors.torch import load_file, save_file
from torch import Tensor

from unposed3d.geometry.views import View
from unposed3d.runtime.files import atomic_file
from unposed3d.runtime.seeding import seeded

Record = dict[str, Tensor]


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
    folder: Path
    compute: Callable[[Car], Record]
    seed: int

    def __getitem__(self, car: Car) -> Record:
        """The car's record, mapped from disk rather than read into memory."""
        path = self.folder / f"{quote(car.name, safe=' ')}.safetensors"
        if not path.exists():
            with seeded(self.seed, self.folder.name, car.name):
                record = {name: tensor.contiguous() for name, tensor in self.compute(car).items()}
            with atomic_file(path) as draft:
                save_file(record, draft)
        return load_file(path)

    def fill(self, cars: Iterable[Car]) -> None:
        for car in track(cars, f"Preparing {self.folder.name}"):
            self[car]
