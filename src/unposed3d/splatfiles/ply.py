"""The PLY layout of 3D Gaussian Splatting."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry import Splats
from unposed3d.runtime.errors import InputError, brief_reason
from unposed3d.runtime.files import PathLike, atomic_file
from unposed3d.splatfiles.plytable import Table, read_vertices, write_vertices

REST_COUNTS = (0, 9, 24, 45)  # f_rest properties for harmonics of degree 0 to 3
OPACITY_MARGIN = 1e-6  # keeps logits finite
MIN_SCALE = 1e-9  # metres; keeps logarithms finite

POSITION = ("x", "y", "z")
NORMAL = ("nx", "ny", "nz")  # unused, but some readers expect them
OPACITY = ("opacity",)


def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}_{index}" for index in range(count))


COLOUR, SCALE, ROTATION = _numbered("f_dc", 3), _numbered("scale", 3), _numbered("rot", 4)


def write_ply(splats: Splats, path: PathLike) -> None:
    """Write one unbatched cloud as a binary PLY."""
    splats = splats.map(lambda attribute: attribute.detach().cpu().float())
    rest = splats.sh[:, 1:].mT.flatten(1)  # all of red, then green, then blue
    if splats.means.ndim != 2 or rest.shape[1] not in REST_COUNTS:
        raise ValueError("a PLY holds one unbatched cloud, with harmonics of degree 0 to 3")
    columns = {
        POSITION: splats.means,
        NORMAL: torch.zeros_like(splats.means),
        COLOUR: splats.sh[:, 0],
        _numbered("f_rest", rest.shape[1]): rest,
        OPACITY: splats.opacities.logit(OPACITY_MARGIN)[:, None],
        SCALE: splats.scales.clamp_min(MIN_SCALE).log(),
        ROTATION: splats.wxyz,
    }
    values = torch.cat(list(columns.values()), 1).numpy()
    if not np.isfinite(values).all():
        raise ValueError("the splats hold values that are not finite")
    with atomic_file(path) as draft, draft.open("wb") as file:
        write_vertices(file, [name for names in columns for name in names], values)


def read_ply(path: PathLike) -> Splats:
    """Read a binary or text PLY of splats, whatever the order and types of its properties."""
    try:
        with open(path, "rb") as file:
            return _decode(read_vertices(file))
    except (OSError, ValueError) as error:
        raise InputError(f"can't read {Path(path).name}: {brief_reason(error)}") from error


def _decode(table: Table) -> Splats:
    present = table.dtype.names or ()

    def take(names: tuple[str, ...]) -> Tensor:
        values = np.empty((len(table), len(names)), np.float32)
        for index, name in enumerate(names):
            if name not in present:
                raise ValueError(f"it is a plain point cloud or a mesh, not Gaussian splats (it has no {name})")
            values[:, index] = table[name]
        return torch.from_numpy(values)

    rest_count = sum(name.startswith("f_rest_") for name in present)
    if rest_count not in REST_COUNTS:
        raise ValueError(f"its {rest_count} f_rest properties fit no harmonics of degree 0 to 3")
    rest = take(_numbered("f_rest", rest_count)).view(len(table), 3, rest_count // 3).mT
    return Splats(
        means=take(POSITION),
        wxyz=F.normalize(take(ROTATION), dim=-1),
        scales=take(SCALE).exp(),
        opacities=take(OPACITY)[:, 0].sigmoid(),
        sh=torch.cat([take(COLOUR)[:, None], rest], 1),
    )
