"""Everything that decides a training run."""

from __future__ import annotations

import math
import tomllib
from dataclasses import dataclass, field, is_dataclass, replace
from pathlib import Path
from typing import Any

from unposed3d.model.config import PAPER, ModelConfig
from unposed3d.runtime.errors import InputError, brief_reason


@dataclass(frozen=True)
class Schedule:
    steps: int
    """Optimizer steps."""
    batch: int
    """Samples per step, in each process."""
    learning_rate: float
    """The peak, which is held after a warm-up and then falls to zero."""
    weight_decay: float
    """On weight matrices only."""


@dataclass(frozen=True)
class TrainConfig:
    """`network` and `painter` are the schedules of a run from scratch, and the next two of one from trained weights."""

    model: ModelConfig = field(default_factory=ModelConfig)
    network: Schedule = Schedule(steps=4200, batch=16, learning_rate=1.5e-3, weight_decay=0.1)
    painter: Schedule = Schedule(steps=6000, batch=4, learning_rate=1.5e-3, weight_decay=0.02)
    tuning: Schedule = Schedule(steps=600, batch=16, learning_rate=2e-4, weight_decay=0.05)
    painter_tuning: Schedule = Schedule(steps=300, batch=5, learning_rate=1.5e-4, weight_decay=0.02)
    stage2: bool = True
    """Whether tuning renders unposed photos. Without it they teach only their known sizes, as a baseline."""
    posed_share: float = 0.45
    """The share of each tuning batch that is posed, if there are posed cars."""
    outlier_sigmas: float = 3.0
    """Unposed samples whose image loss is this many deviations from the batch's mean are dropped. 0 keeps all."""
    hold_out_every: int = 10
    """Every nth car is kept out of training, for development. 0 keeps none out."""
    redrawn_takes: int = 4
    """Sets of new views drawn from each car's fit."""
    views_per_take: int = 8
    """Views in each of those sets."""
    max_views: int = 4
    """The most input views in a sample."""
    view_decay: float = 1.0
    """λ: v input views are drawn with probability proportional to exp(-λ (v - 1))."""
    target_width: int = 80
    """Pixels across the views that the network's Gaussians are rendered to."""
    radial_share: float = 0.1
    """The share of steps before the tokens' angles are fully freed. 0 frees them at once."""
    seed: int = 0
    """Seeds every random choice."""
    typical_length: float = 0.0
    """The median length of the cars that the model will meet, which unfamiliar cars' sizes lean to. 0 adds no lean."""
    catalogue: str = ""
    """A folder of single photos of named models, whose published sizes teach the regressor."""
    specifications: str = ""
    """The folder with the tables of those sizes."""
    name: str = "custom"
    """The model's name, recorded in every asset that it makes."""
    terms: str = "Subject to the terms of the data it was trained on."
    """Its terms of use, recorded likewise."""


PRESETS = {
    "bundled": TrainConfig(),
    "paper": TrainConfig(
        model=PAPER, network=Schedule(steps=200_000, batch=8, learning_rate=2e-4, weight_decay=0.05), target_width=224
    ),
}
MAY_BE_ZERO = {
    "seed", "hold_out_every", "redrawn_takes", "view_decay", "weight_decay", "sh_degree", "surface", "stage2",
    "outlier_sigmas", "radial_share", "least_familiarity", "typical_length",
}  # fmt: skip


def _changed(base: Any, changes: dict[str, Any], prefix: str = "") -> Any:
    """A copy of the dataclass `base` with the values of a TOML table, which must be of the same types."""
    values = {}
    for key, value in changes.items():
        current = vars(base).get(key)
        if is_dataclass(current) and isinstance(value, dict):
            values[key] = _changed(current, value, f"{prefix}{key}.")
        elif current is None:
            raise ValueError(f"there is no setting {prefix}{key}")
        elif type(value) is not type(current) and (type(value), type(current)) not in ((int, float), (list, tuple)):
            raise ValueError(f"{prefix}{key} must be like {current!r}")
        elif isinstance(value, int | float) and not value < (1 if key == "posed_share" else math.inf):
            raise ValueError(f"{prefix}{key} is too large, or not a number")
        elif isinstance(value, int | float) and (value < 0 or (value == 0 and key not in MAY_BE_ZERO)):
            raise ValueError(f"{prefix}{key} is too small")
        else:
            values[key] = type(current)(value)
    return replace(base, **values)


def load_config(preset: str, changes: Path | None, steps: int | None = None) -> TrainConfig:
    try:
        config = _changed(PRESETS[preset], tomllib.loads(changes.read_text("utf-8-sig")) if changes else {})
    except (OSError, ValueError) as error:
        raise InputError(f"can't use {changes}: {brief_reason(error)}") from error
    if steps is not None and steps < 1:
        raise InputError("the number of steps must be at least 1")
    return _changed(
        config, {part: {"steps": steps} for part in ("network", "painter", "tuning", "painter_tuning") if steps}
    )
