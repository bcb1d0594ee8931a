"""Numbers packed into the bits of an integer, as compressed PLY and SPZ store them."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# A unit quaternion is stored without its largest component. These are the places of the others, which are at most √½.
OTHERS = torch.tensor([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])
OTHERS_LIMIT = math.sqrt(0.5)


def bit_fields(packed: NDArray[np.uint32], widths: Sequence[int]) -> Tensor:
    """The fields [N, len(widths)] of 32-bit integers, from the highest bits to the lowest."""
    ends = np.cumsum(widths)
    fields = [(packed >> int(32 - end)) & (2**width - 1) for end, width in zip(ends, widths, strict=True)]
    return torch.from_numpy(np.stack(fields, 1, dtype=np.int32, casting="unsafe"))


def with_largest(others: Tensor, place: Tensor) -> Tensor:
    """Unit quaternions [N, 4] from three components [N, 3], and the place [N] of the missing, positive one."""
    largest = (1 - others.square().sum(1, keepdim=True)).clamp_min(0).sqrt()
    return largest.expand(-1, 4).scatter(1, OTHERS[place], others)
