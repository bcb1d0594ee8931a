"""An output folder that one run at a time writes to, and that remembers what each of its frames was made from."""

from __future__ import annotations

import inspect
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path

from torch import Tensor, nn

from unposed3d.datasets.kitti.frames import KittiFrame
from unposed3d.runtime.digests import digest, product_digest
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import SCRAPS, clear_scraps, writing_to
from unposed3d.runtime.outputs import check_resumable, locked
from unposed3d.runtime.reading import read_record, reading
from unposed3d.scene.augmenting import kitti_copy
from unposed3d.scene.augmenting.filling import Filling

FORMAT_VERSION = 2
RECIPE_FILE, LOCK_FILE, STAMPS_FOLDER = "augment.json", ".augment.lock", "inputs"
ADVICE = "choose a new directory, or use --overwrite to redo the frames that differ"
TEACHER_DEPTH = 4  # of wrappers round its weights


@dataclass(frozen=True)
class Task:
    """One frame to copy or to fill."""

    source: KittiFrame
    target: KittiFrame
    is_filled: bool

    @property
    def stamp(self) -> Path:
        half = self.target.image.parent.parent
        return half.parent / STAMPS_FOLDER / half.name / f"{self.target.name}.json"

    @property
    def is_finished(self) -> bool:
        return self.target.calibration.exists()  # which is written last

    @cached_property
    def source_digest(self) -> str:
        return digest(self.source, kitti_copy.plane_of(self.source), self.is_filled)

    def undo(self) -> None:
        target = self.target
        files = (target.calibration, self.stamp, kitti_copy.plane_of(target), *kitti_copy.records_of(target))
        with writing_to(target.calibration):
            for file in files:
                file.unlink(missing_ok=True)


@dataclass(frozen=True)
class Recipe:
    """All that a filled frame depends on, besides its own files."""

    filling: Filling
    teacher: str  # a digest, like the rest
    assets: Mapping[str, str]  # by name
    damaged: Collection[str]  # the names of other assets, which were whole if a frame has them

    @cached_property
    def origin(self) -> str:
        """Of what would change a frame's cars or their look, though the frame is still right without it."""
        return digest(self.assets, product_digest())

    def write_stamp(self, task: Task, used: Sequence[str]) -> None:
        stamp: dict[str, object] = {"format_version": FORMAT_VERSION, "source": task.source_digest}
        if task.is_filled:
            stamp |= self._settings | {"assets": {name: self.assets[name] for name in used}, "origin": self.origin}
        kitti_copy.write_text(task.stamp, json.dumps(stamp, indent=1) + "\n")

    def change_in(self, task: Task) -> str | None:
        """What a finished frame was made from that is no longer so."""
        if not task.stamp.exists():  # version 0.2 kept none
            return None if kitti_copy.records_of(task.target)[0].exists() == task.is_filled else "its split"
        stamp = read_record(task.stamp, FORMAT_VERSION)
        with reading(task.stamp):
            if stamp["source"] != task.source_digest:
                return "its image, calibration, labels, lidar, plane or split"
            if not task.is_filled:
                return None
            changes = [f"the {key}" for key, value in self._settings.items() if stamp[key] != value]
            cars = (name for name, value in stamp["assets"].items() if self.assets.get(name) != value)
            changes += [f"its car {name}" for name in cars if name not in self.damaged]
        return changes[0] if changes else None

    def is_outdated(self, task: Task) -> bool:
        """Whether a new run may make this finished frame differently, though nothing that is in it has changed."""
        if not task.stamp.exists():
            return True
        return task.is_filled and read_record(task.stamp, FORMAT_VERSION).get("origin") != self.origin

    @property
    def _settings(self) -> dict[str, str]:
        return {"options": digest(self.filling), "teacher": self.teacher}


def teacher_digest(teacher: object) -> str:
    """Of its name and source file, and the weights and plain values that it holds. Not of what it reads elsewhere."""
    return digest(_traits(teacher, TEACHER_DEPTH))


def _traits(value: object, depth: int) -> object:
    if value is None or isinstance(value, str | int | float | Path | Tensor):
        return value
    code = value if inspect.isroutine(value) else type(value)
    source, held = None, list[object]()
    with suppress(AttributeError, TypeError, OSError):  # written in C, or typed at a prompt
        if not code.__module__.startswith("unposed3d."):  # our own is the product's
            source = Path(inspect.getfile(code))
    if isinstance(value, nn.Module):
        held = list(value.state_dict().values())
    elif isinstance(value, partial):
        held = [value.func, *value.args, *value.keywords.values()]
    elif inspect.ismethod(value):
        held = [value.__self__]
    elif inspect.isfunction(value):
        held = [*(value.__defaults__ or ()), *inspect.getclosurevars(value).nonlocals.values()]
    return code.__qualname__, source, [_traits(item, depth - 1) for item in held if depth]


@contextmanager
def working_in(out: Path, recipe: Recipe, tasks: Sequence[Task], overwrite: bool) -> Iterator[int]:
    """Leave finished only the frames to keep, and yield how many of those are outdated."""
    check_resumable(out, RECIPE_FILE)
    record, settings = out / RECIPE_FILE, asdict(recipe.filling)
    with locked(out / LOCK_FILE, "run"):
        before = read_record(record, FORMAT_VERSION) if record.exists() else settings
        if (changed := [key for key in settings if before.get(key) != settings[key]]) and not overwrite:
            raise InputError(f"{out} was started with another {changed[0]} setting; {ADVICE}")
        finished, outdated = [task for task in tasks if task.is_finished], 0
        for task in finished:
            if (change := recipe.change_in(task)) and not overwrite:
                raise InputError(f"the frame {task.target.name} of {out} was made before {change} changed; {ADVICE}")
            if overwrite and (change or recipe.is_outdated(task)):
                _withdraw_splits(out)
                task.undo()
            else:
                outdated += recipe.is_outdated(task)
        if len(finished) < len(tasks):
            _withdraw_splits(out)
        for folder in {scrap.parent for scrap in out.rglob(SCRAPS)}:
            clear_scraps(folder, sole_writer=True)
        kitti_copy.write_text(record, json.dumps({"format_version": FORMAT_VERSION, **settings}, indent=1) + "\n")
        yield outdated


def _withdraw_splits(out: Path) -> None:
    """So that no detector loads half a data set."""
    with writing_to(out):
        for split in kitti_copy.SPLITS:
            (out / kitti_copy.SPLITS_FOLDER / f"{split}.txt").unlink(missing_ok=True)
