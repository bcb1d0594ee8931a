"""PlayCanvas's compressed PLY: each splat's values are packed as shares of the ranges of its chunk."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry import Splats, colors_to_sh
from unposed3d.splatfiles.packing import OTHERS_LIMIT, bit_fields, with_largest
from unposed3d.splatfiles.plytable import Table, columns, rest_names

CHUNK_SPLATS = 256
VECTOR_BITS, COLOR_BITS, ROTATION_BITS = (11, 10, 11), (8, 8, 8, 8), (2, 10, 10, 10)
HARMONICS_RANGE = 8


def decompress(tables: dict[str, Table]) -> Splats:
    chunks, vertices = tables["chunk"], tables["vertex"]
    count = len(vertices)
    if len(chunks) * CHUNK_SPLATS < count or len(tables.get("sh", vertices)) != count:
        raise ValueError("its chunks or harmonics don't match its splats")

    def shares(name: str, widths: Sequence[int]) -> Tensor:
        return bit_fields(vertices[name].astype("u4"), widths) / (2 ** torch.tensor(widths) - 1)

    def within_chunk(share: Tensor, names: Sequence[str]) -> Tensor:
        ends = (columns(chunks, [f"{end}_{name}" for name in names]) for end in ("min", "max"))
        low, high = (end.repeat_interleave(CHUNK_SPLATS, 0)[:count] for end in ends)
        return torch.lerp(low, high, share)

    means = within_chunk(shares("packed_position", VECTOR_BITS), "xyz")
    scales = within_chunk(shares("packed_scale", VECTOR_BITS), ["scale_x", "scale_y", "scale_z"]).exp()
    rotation = shares("packed_rotation", ROTATION_BITS)
    wxyz = with_largest((2 * rotation[:, 1:] - 1) * OTHERS_LIMIT, (3 * rotation[:, 0]).round().long())
    rgba = shares("packed_color", COLOR_BITS)
    has_color_ranges = "min_r" in (chunks.dtype.names or ())  # older files lack them
    sh = colors_to_sh(within_chunk(rgba[:, :3], "rgb") if has_color_ranges else rgba[:, :3])
    if "sh" in tables:
        rest = ((columns(tables["sh"], rest_names(tables["sh"])) + 0.5) / 256 - 0.5) * HARMONICS_RANGE
        sh = torch.cat([sh, rest.unflatten(1, (-1, 3))], 1)
    return Splats(means, F.normalize(wxyz), scales, rgba[:, 3].contiguous(), sh)
