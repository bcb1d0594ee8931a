"""Taking a few of many, without chance."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def evenly_spread(items: Sequence[Item], most: int) -> list[Item]:
    """The middle item of each of `most` equal runs, or all of them if there are fewer."""
    return [items[run[len(run) // 2]] for run in np.array_split(range(len(items)), most) if len(run)]
