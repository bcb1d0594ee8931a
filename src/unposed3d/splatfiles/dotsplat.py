"""The .splat layout of antimatter15's viewer: 32 bytes a splat, with no header."""

import os
from typing import BinaryIO

import numpy as np
import torch
import torch.nn.functional as F

from unposed3d.geometry import Splats, colors_to_sh
from unposed3d.splatfiles.checks import CUT_OFF, check_count

ROW = np.dtype([("means", "<f4", 3), ("scales", "<f4", 3), ("rgba", "u1", 4), ("wxyz", "u1", 4)])
UNIT_TOLERANCE = 0.05


def decode_dotsplat(file: BinaryIO) -> Splats:
    count, spare = divmod(os.fstat(file.fileno()).st_size, ROW.itemsize)
    if spare:
        raise ValueError(f"{CUT_OFF}, or is not a .splat file")
    table = np.fromfile(file, ROW, check_count(count))
    means, scales, rgba, wxyz = (torch.from_numpy(table[name].astype(np.float32)) for name in ROW.names or ())
    wxyz = wxyz / 128 - 1
    # With no header to go by, the quaternions' lengths tell splats from other data.
    if ((wxyz.norm(dim=1) - 1).abs() > UNIT_TOLERANCE).sum() > count / 2 or (scales < 0).sum() > count / 2:
        raise ValueError("it is not a .splat file")
    return Splats(means, F.normalize(wxyz), scales, rgba[:, 3] / 255, colors_to_sh(rgba[:, :3] / 255))
