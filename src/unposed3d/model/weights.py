"""A trained model, and its file: safetensors whose metadata holds the configuration and the terms of use."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from unposed3d.model.archetypes import Archetypes
from unposed3d.model.config import ModelConfig
from unposed3d.model.network import Network
from unposed3d.model.painter import Painter
from unposed3d.model.regressor import Regressor
from unposed3d.model.shape_space import ShapeSpace
from unposed3d.runtime.devices import current_device
from unposed3d.runtime.errors import ModelError, brief_reason
from unposed3d.runtime.files import PathLike, atomic_file

FORMAT_VERSION = 2
FILE_NAME = "model.safetensors"
BUNDLED = Path(__file__).with_name(FILE_NAME)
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
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"{file} can't be loaded as unposed3d weights ({brief_reason(error)})") from error


@lru_cache(maxsize=2)
def _read(file: Path, _modified: int, device: torch.device) -> Model:
    with safe_open(file, "pt") as stored:
        header = json.loads(stored.metadata()["unposed3d"])
        if header["format_version"] > FORMAT_VERSION:
            raise ModelError(f"{file} was written by a newer unposed3d; upgrade to use it")
        config = {key: tuple(value) if isinstance(value, list) else value for key, value in header["config"].items()}
        with torch.random.fork_rng(devices=[]):
            model = Model(ModelConfig(**config), header["name"], header["terms"])  # type: ignore[arg-type]
        tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        if header["format_version"] == 1 and model.config.surface:
            tensors["regressor.unfamiliar"] = model.regressor.unfamiliar  # zeros, which change no size
        model.load_state_dict(tensors)
    model.sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
    model.network.to(device)  # the other parts are light, and stay with the data
    if model.config.surface:
        model.painter.to(device)
    return model.eval().requires_grad_(False)
