"""Everything that decides a training run."""

from __future__ import annotations

import tomllib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

from unposed3d.model.config import PAPER, Amount, Count, ModelConfig, Size
from unposed3d.runtime.errors import InputError, brief_reason


@dataclass(frozen=True)
class Schedule:
    steps: Count
    """Optimizer steps. With 0, tuning leaves that part as it is."""
    batch: Size
    """Samples per step, in each process."""
    learning_rate: Annotated[float, msgspec.Meta(gt=0, le=1)]
    """The peak, which is held after a warm-up and then falls to zero."""
    weight_decay: Amount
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
    posed_share: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.45
    """The share of each tuning batch that is posed, if there are posed cars."""
    outlier_sigmas: Amount = 3.0
    """Unposed samples whose image loss is this many deviations from the batch's mean are dropped. 0 keeps all."""
    hold_out_every: Count = 10
    """Every nth car is kept out of training, for development. 0 keeps none out."""
    redrawn_takes: Count = 4
    """Sets of new views drawn from each car's fit."""
    views_per_take: Size = 8
    """Views in each of those sets."""
    max_views: Size = 4
    """The most input views in a sample."""
    view_decay: Amount = 1.0
    """λ: v input views are drawn with probability proportional to exp(-λ (v - 1))."""
    target_width: Size = 80
    """Pixels across the views that the network's Gaussians are rendered to."""
    radial_share: Amount = 0.1
    """The share of steps before the tokens' angles are fully freed. 0 frees them at once."""
    seed: Count = 0
    """Seeds every random choice."""
    typical_length: Amount = 0.0
    """The median length of the cars that the model will meet, which unfamiliar cars' sizes lean to. 0 adds no lean."""
    catalogue: str = ""
    """A folder of single photos of named models, whose published sizes teach the regressor."""
    specifications: str = ""
    """The folder with the tables of those sizes."""
    outlined: str = ""
    """A folder of photos whose glass and lamps are outlined, which teach the painter its parts while tuning."""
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


def _merged(base: dict[str, Any], changes: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    if unknown := changes.keys() - base.keys():
        raise ValueError(f"there is no setting {prefix}{min(unknown)}")
    tables = (key for key, value in changes.items() if isinstance(value, dict) and isinstance(base[key], dict))
    return base | changes | {key: _merged(base[key], changes[key], f"{prefix}{key}.") for key in tables}


def load_config(preset: str, changes: Path | None, steps: int | None = None) -> TrainConfig:
    if steps is not None and steps < 1:
        raise InputError("the number of steps must be at least 1")
    schedules = {part: {"steps": steps} for part in ("network", "painter", "tuning", "painter_tuning") if steps}
    try:
        settings = _merged(asdict(PRESETS[preset]), tomllib.loads(changes.read_text("utf-8-sig")) if changes else {})
        return msgspec.convert(_merged(settings, schedules), TrainConfig)
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise InputError(f"can't use {changes}: {brief_reason(error)}") from error
