"""What every format refuses. Decoders raise ValueError, which `opened` reports with the file's name."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

import torch
from torch import Tensor

from unposed3d.geometry import Splats
from unposed3d.runtime.errors import InputError, brief_reason
from unposed3d.runtime.files import PathLike

MAX_SPLATS = 100_000_000
CUT_OFF = "the file is cut off"


def check_count(count: int) -> int:
    if count > MAX_SPLATS:
        raise ValueError(f"it holds {count:,} splats, and the limit is {MAX_SPLATS:,}")
    return count


def finite_splats(splats: Splats) -> Tensor:
    """Which splats [N] hold only finite values."""
    columns = (splats.means, splats.wxyz, splats.scales, splats.opacities[:, None], splats.sh.flatten(1))
    return torch.stack([values.sum(1) for values in columns]).isfinite().all(0)


@contextmanager
def opened(path: PathLike) -> Iterator[BufferedReader]:
    try:
        with open(path, "rb") as file:
            yield file
    except (OSError, ValueError) as error:
        raise InputError(f"can't read {Path(path).name}: {brief_reason(error)}") from error
