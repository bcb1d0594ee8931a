"""Run kernels that release the GIL on as many threads as PyTorch uses."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix=f"render-{process_id}")


def share_out(kernel: Callable[..., None], jobs: int, *arguments: object) -> None:
    """Call `kernel(first, step, *arguments)` on each thread, which does every step-th job from `first`."""
    step = max(1, min(torch.get_num_threads(), jobs))
    others = [_pool(os.getpid()).submit(kernel, first, step, *arguments) for first in range(1, step)]
    kernel(0, step, *arguments)
    for other in others:
        other.result()
