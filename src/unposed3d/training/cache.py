"""Per-car results that are computed once and kept on disk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from rich.progress import track
from safetensors.torch import load_file, save_file
from torch import Tensor

from unposed3d.datasets import PosedCar
from unposed3d.datasets.catalogue import CatalogueModel
from unposed3d.runtime.files import atomic_file
from unposed3d.training.seeding import seeded

Record = dict[str, Tensor]
Car = TypeVar("Car", PosedCar, CatalogueModel)


@dataclass(frozen=True)
class CarCache(Generic[Car]):
    folder: Path
    compute: Callable[[Car], Record]
    seed: int

    def __getitem__(self, car: Car) -> Record:
        """The car's record, mapped from disk rather than read into memory."""
        path = self.folder / f"{car.name}.safetensors"
        if not path.exists():
            with seeded(self.seed, self.folder.name, car.name):
                record = {name: tensor.contiguous() for name, tensor in self.compute(car).items()}
            with atomic_file(path) as draft:
                save_file(record, draft)
        return load_file(path)

    def fill(self, cars: Sequence[Car]) -> None:
        for car in track(cars, f"Preparing {self.folder.name}"):
            self[car]
