"""Per-car results that are computed once and kept on disk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.progress import track
from safetensors.torch import load_file, save_file
from torch import Tensor

from unposed3d.datasets import PosedCar
from unposed3d.runtime.files import atomic_file

Record = dict[str, Tensor]


@dataclass(frozen=True)
class CarCache:
    folder: Path

    def path(self, car: PosedCar) -> Path:
        return self.folder / f"{car.name}.safetensors"

    def fill(self, cars: Sequence[PosedCar], compute: Callable[[PosedCar], Record], description: str) -> None:
        """Compute the records that are missing. Several processes may share the work."""
        for car in track(cars, description):
            if not self.path(car).exists():
                record = {name: tensor.contiguous() for name, tensor in compute(car).items()}
                with atomic_file(self.path(car)) as path:
                    save_file(record, path)

    def __getitem__(self, car: PosedCar) -> Record:
        """The car's record, mapped from disk rather than read into memory."""
        return load_file(self.path(car))
