"""From folders of photos, posed cars and skies to a teacher's weights."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import torch
from accelerate import Accelerator
from rich.progress import track
from safetensors.torch import load_file, save_file

from unposed3d.datasets import read_posed_cars
from unposed3d.reconstruction import reconstruct
from unposed3d.render.skies import read_panorama
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import atomic_file
from unposed3d.runtime.seeding import seeded
from unposed3d.scene.harmonizing.teacher import BUNDLED, TeacherNetwork
from unposed3d.training.cache import Record
from unposed3d.training.config import Schedule
from unposed3d.training.loop import Trainer
from unposed3d.training.teacher.objective import Matching, TeacherData
from unposed3d.training.teacher.skies import Skies
from unposed3d.training.teacher.sources import drawings, photo_thumbnails

SCHEDULE = Schedule(steps=12_000, batch=64, learning_rate=2e-3, weight_decay=0.1)
MOST_ASSETS = 100
HOLD_OUT_EVERY = 10  # of photos, assets and skies


def _kept(path: Path, compute: Callable[[], Record]) -> Record:
    if not path.exists():
        record = {name: tensor.half().contiguous() for name, tensor in compute().items()}
        with atomic_file(path) as draft:
            save_file(record, draft)
    return load_file(path)


def _read_photos(folder: Path) -> Record:
    paths = [path for path in sorted(folder.glob("*")) if path.with_suffix(".mask.png").exists()]
    found = [thumbnails for path in track(paths, "Reading photos") if (thumbnails := photo_thumbnails(path))]
    if len(found) < 2:
        raise InputError(f"{folder} needs two or more photos of cars in scenes, each with a NAME.mask.png beside it")
    return {"cars": torch.stack([car for car, _ in found]), "scenes": torch.stack([scene for _, scene in found])}


def _draw_assets(folder: Path) -> Record:
    cars, drawn = read_posed_cars(folder)[:MOST_ASSETS], []
    if len(cars) < 2:
        raise InputError(f"{folder} needs two or more posed cars")
    for rank, car in enumerate(track(cars, "Drawing assets")):
        frame = car.frames[3 * rank % len(car.frames)]
        with seeded("drawings", car.name):
            drawn.append(drawings(reconstruct([frame.photo], masks=[frame.mask], refine=False)))
    return {"drawings": torch.stack(drawn)}


def load_material(photos: Path, cars: Path, skies: Path, cache: Path) -> Matching:
    panoramas = [read_panorama(path) for path in sorted(skies.glob("*.hdr"))]
    if len(panoramas) < 2:
        raise InputError(f"{skies} needs two or more .hdr panoramas")
    thumbnails = _kept(cache / "photos.safetensors", lambda: _read_photos(photos))
    drawn = _kept(cache / "assets.safetensors", lambda: _draw_assets(cars))["drawings"]

    def data_of(held_out: bool) -> TeacherData:
        def picks(count: int) -> list[int]:
            return [rank for rank in range(count) if (rank % HOLD_OUT_EVERY == 1) == held_out]

        shots, domes = picks(len(thumbnails["cars"])), Skies.of([panoramas[rank] for rank in picks(len(panoramas))])
        views = drawn[picks(len(drawn))].flatten(0, 1)
        return TeacherData(thumbnails["cars"][shots], thumbnails["scenes"][shots], views, domes)

    return Matching(data_of(held_out=False), data_of(held_out=True))


def train_teacher(photos: Path, cars: Path, skies: Path, out: Path, terms: str, schedule: Schedule = SCHEDULE) -> Path:
    """Train in `out`, going on from where a run there stopped, and return the weights' file.

    Args:
        photos: pictures of cars in real scenes, each with a `NAME.mask.png`.
        cars: posed cars in even light, which are reconstructed and relit.
        skies: Radiance `.hdr` panoramas.
        terms: the terms of use, which are stored with the weights.
    """
    objective = load_material(photos, cars, skies, out)
    with seeded("teacher"):
        network = TeacherNetwork()
    Trainer(Accelerator(cpu=True), network, schedule, out / "teacher").run(objective, seed=0)
    network.save(out / BUNDLED.name, terms)
    return out / BUNDLED.name
