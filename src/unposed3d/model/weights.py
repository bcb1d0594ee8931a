"""A trained model, and its file: safetensors whose metadata holds the configuration and the terms of use."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from unposed3d.model.archetypes import Archetypes
from unposed3d.model.config import ModelConfig
from unposed3d.model.migration import migrated_painter
from unposed3d.model.network import Network
from unposed3d.model.painter import Painter
from unposed3d.model.regressor import Regressor
from unposed3d.model.shape_space import ShapeSpace
from unposed3d.runtime.devices import current_device, room_on
from unposed3d.runtime.errors import ModelError, brief_reason
from unposed3d.runtime.files import PathLike, atomic_file
from unposed3d.runtime.seeding import seeded

FORMAT_VERSION = 3
FILE_NAME = "model.safetensors"
BUNDLED = Path(__file__).with_name(FILE_NAME)
PAINTER = "painter."
FULL_PRECISION = (
    "shape_space.mean",
    "network.anchors",
    "regressor.centre",
    "regressor.coefficients",
    "regressor.average",
    "regressor.reach",
)


class Model(nn.Module):
    """The paper's network and, if `config.surface`, our additions to it."""

    def __init__(self, config: ModelConfig, name: str, terms: str) -> None:
        super().__init__()
        self.config, self.name, self.terms = config, name, terms
        self.sha256 = ""  # of the file it was loaded from
        self.encoder_digest = ""  # of the encoder that it was trained with; formats 1 and 2 have none
        self.network = Network(config)
        if config.surface:
            self.shape_space, self.painter = ShapeSpace(), Painter(config)
            self.regressor, self.archetypes = Regressor(config), Archetypes(config.archetypes)

    def save(self, path: PathLike) -> None:
        tensors = {
            name: (value if name in FULL_PRECISION or not value.is_floating_point() else value.half())
            .cpu()
            .contiguous()
            for name, value in self.state_dict().items()
        }
        header = {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "terms": self.terms,
            "encoder_digest": self.encoder_digest,
            "config": asdict(self.config),
        }
        with atomic_file(path) as draft:
            draft.write_bytes(save(tensors, {"unposed3d": json.dumps(header)}))


def load_model(path: PathLike | None = None) -> Model:
    """The bundled model, or the one in a file or a training run's folder. It stays loaded until its file changes."""
    file = BUNDLED if path is None else Path(path)
    file = file / FILE_NAME if file.is_dir() else file
    try:
        return _read(file.resolve(), file.stat().st_mtime_ns, current_device())
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError, msgspec.MsgspecError) as error:
        raise ModelError(f"{file} can't be loaded as unposed3d weights ({brief_reason(error)})") from error


@lru_cache(maxsize=2)
def _read(file: Path, _modified: int, device: torch.device) -> Model:
    with safe_open(file, "pt") as stored:
        header = json.loads(stored.metadata()["unposed3d"])
        if header["format_version"] > FORMAT_VERSION:
            raise ModelError(f"{file} was written by a newer unposed3d; upgrade to use it")
        with seeded("weights"):
            model = Model(msgspec.convert(header["config"], ModelConfig), header["name"], header["terms"])
        tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        if header["format_version"] == 1 and model.config.surface:
            tensors["regressor.unfamiliar"] = model.regressor.unfamiliar  # zeros, which change no size
        if header["format_version"] <= 2 and model.config.surface:
            old = {name[len(PAINTER) :]: tensors.pop(name) for name in list(tensors) if name.startswith(PAINTER)}
            tensors |= {PAINTER + name: value for name, value in migrated_painter(old, model.painter).items()}
        model.load_state_dict(tensors)
    model.encoder_digest = header.get("encoder_digest", "")
    model.sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
    with room_on(device):
        model.network.to(device)  # the other parts are light, and stay with the data
        if model.config.surface:
            model.painter.to(device)
    return model.eval().requires_grad_(False)
