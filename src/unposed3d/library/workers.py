"""Where cars are built: in this process, or on a Dask cluster."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import torch

from unposed3d.runtime.devices import CPU, current_device
from unposed3d.runtime.errors import InputError, brief_reason

Job = TypeVar("Job")
Result = TypeVar("Result")

CARS_AT_ONCE = 2  # in this process; each takes memory
JOBS_PER_THREAD = 2  # of a cluster: one running and one waiting, so that none idles while its last car is saved
RECOUNT_SECONDS = 2


@dataclass(frozen=True)
class Workers:
    executor: Executor
    capacity: Callable[[], int]  # how many jobs may be under way

    def run(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[tuple[Job, Future[Result]]]:
        """Each job with its finished future, as they end. Only a few are under way at once, which bounds memory."""
        waiting, running = iter(jobs), dict[Future[Result], Job]()
        while True:
            room = self.capacity() - len(running)
            running |= {self.executor.submit(work, job): job for job in islice(waiting, max(room, 0))}
            if not running:
                return
            for future in wait(running, RECOUNT_SECONDS, FIRST_COMPLETED).done:
                if future.cancelled():
                    raise CancelledError
                yield running.pop(future), future


class _CallingThread(Executor):
    """Runs each job at once. A thread of its own would bring a second team of PyTorch's threads, which is slower."""

    def submit(self, work: Callable[..., Result], /, *arguments: object, **options: object) -> Future[Result]:
        future = Future[Result]()
        try:
            future.set_result(work(*arguments, **options))
        except Exception as error:
            future.set_exception(error)
        return future


@contextmanager
def this_process(cars: int) -> Iterator[Workers]:
    """Much of a car's work keeps only one core busy, so cars are built side by side, each on a share of the cores.

    The share changes a car's last digits. It depends on the `cars` of the whole source, so a rerun has the same.
    """
    threads = torch.get_num_threads()
    share, spare = divmod(threads, CARS_AT_ONCE)
    if spare or cars < 2 * CARS_AT_ONCE or current_device() != CPU:
        yield Workers(_CallingThread(), lambda: 1)
        return
    torch.set_num_threads(share)
    pool = ThreadPoolExecutor(CARS_AT_ONCE, initializer=torch.set_num_threads, initargs=(share,))
    try:
        with warnings.catch_warnings():  # threads that silence Pillow at once can leave its filter behind
            yield Workers(pool, lambda: CARS_AT_ONCE + 1)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        torch.set_num_threads(threads)


@contextmanager
def cluster(address: str) -> Iterator[Workers]:
    """The workers of a Dask scheduler. It gives the jobs of a worker that dies to another."""
    from distributed import Client

    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"can't reach a Dask scheduler at {address}: {brief_reason(error)}") from error

    def capacity() -> int:
        if client.status != "running":
            raise CancelledError
        try:
            return max(JOBS_PER_THREAD * sum(client.nthreads().values()), 1)
        except OSError as error:
            raise CancelledError from error

    try:
        with client:
            yield Workers(client.get_executor(pure=False), capacity)
    except CancelledError as error:
        raise InputError(f"lost the Dask scheduler at {address}; run the same command again to resume") from error
