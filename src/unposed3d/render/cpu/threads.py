"""Run kernels that release the GIL on as many threads as PyTorch uses."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

SHARES_PER_THREAD = 4  # so that a thread on a busy core holds the others up less
TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
# After each operation, PyTorch's OpenMP threads spin for a while on the cores that ours would need. So use them.
_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None) if sys.platform == "linux" else None


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix=f"render-{process_id}")


def share_out(kernel: Callable[..., None], jobs: int, *arguments: object) -> None:
    """Call `kernel(first, step, *arguments)`, which does every step-th job, for each first job below step."""
    threads = min(torch.get_num_threads(), jobs)
    if threads <= 1:
        kernel(0, 1, *arguments)
        return
    step = min(threads * SHARES_PER_THREAD, jobs)
    unclaimed, errors = iter(range(step)), []

    def work(_: object = None) -> None:
        try:
            for first in unclaimed:
                kernel(first, step, *arguments)
        except BaseException as error:  # none may cross OpenMP's C frames
            errors.append(error)

    if _parallel:
        _parallel(TASK(work), None, torch.get_num_threads(), 0)
    else:
        helpers = [_pool(os.getpid()).submit(work) for _ in range(threads - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors[0]
