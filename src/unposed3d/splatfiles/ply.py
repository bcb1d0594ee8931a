"""The PLY layout of 3D Gaussian Splatting."""

from typing import BinaryIO

import numpy as np
import torch
import torch.nn.functional as F

from unposed3d.geometry import Splats
from unposed3d.runtime.files import PathLike, atomic_file
from unposed3d.splatfiles.checks import opened
from unposed3d.splatfiles.compressed import decompress
from unposed3d.splatfiles.plytable import REST_COUNTS, columns, read_tables, rest_names, write_vertices

OPACITY_MARGIN = 1e-6  # keeps logits finite
MIN_SCALE = 1e-9  # metres; keeps logarithms finite

POSITION = ("x", "y", "z")
NORMAL = ("nx", "ny", "nz")  # unused, but some readers expect them
OPACITY = ("opacity",)


def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}_{index}" for index in range(count))


COLOUR, SCALE, ROTATION = _numbered("f_dc", 3), _numbered("scale", 3), _numbered("rot", 4)


def write_ply(splats: Splats, path: PathLike, comment: str = "") -> None:
    """Write one unbatched cloud as a binary PLY."""
    splats = splats.map(lambda attribute: attribute.detach().cpu().float())
    rest = splats.sh[:, 1:].mT.flatten(1)  # all of red, then green, then blue
    if splats.means.ndim != 2 or rest.shape[1] not in REST_COUNTS:
        raise ValueError("a PLY holds one unbatched cloud, with harmonics of degree 0 to 3")
    properties = {
        POSITION: splats.means,
        NORMAL: torch.zeros_like(splats.means),
        COLOUR: splats.sh[:, 0],
        _numbered("f_rest", rest.shape[1]): rest,
        OPACITY: splats.opacities.logit(OPACITY_MARGIN)[:, None],
        SCALE: splats.scales.clamp_min(MIN_SCALE).log(),
        ROTATION: splats.wxyz,
    }
    values = torch.cat(list(properties.values()), 1).numpy()
    if not np.isfinite(values).all():
        raise ValueError("the splats hold values that are not finite")
    with atomic_file(path) as draft, draft.open("wb") as file:
        write_vertices(file, [name for names in properties for name in names], values, comment)


def read_ply(path: PathLike) -> Splats:
    """Read a binary, text or compressed PLY of splats, whatever the order and types of its properties."""
    with opened(path) as file:
        return decode_ply(file)


def decode_ply(file: BinaryIO) -> Splats:
    tables = read_tables(file)
    if "chunk" in tables:
        return decompress(tables)
    table = tables["vertex"]
    for name in (*POSITION, *COLOUR, *OPACITY, *SCALE[:2], *ROTATION):
        if name not in (table.dtype.names or ()):
            raise ValueError(f"it is a plain point cloud or a mesh, not Gaussian splats (it has no {name})")
    is_flat = SCALE[2] not in (table.dtype.names or ())  # as 2D Gaussian splatting writes them
    scales = columns(table, SCALE[:2] if is_flat else SCALE).exp()
    return Splats(
        means=columns(table, POSITION),
        wxyz=F.normalize(columns(table, ROTATION), dim=-1),
        scales=F.pad(scales, (0, 1), value=MIN_SCALE) if is_flat else scales,
        opacities=columns(table, OPACITY)[:, 0].sigmoid(),
        sh=columns(table, [*COLOUR, *rest_names(table)]).unflatten(1, (-1, 3)),
    )
