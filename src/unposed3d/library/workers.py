"""Where cars are built: in this process, or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from unposed3d.runtime.errors import InputError, brief_reason

Job = TypeVar("Job")
Result = TypeVar("Result")

JOBS_PER_WORKER = 2  # one running and one waiting, so that none idles while its last car is saved
RECOUNT_SECONDS = 2


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: Callable[[], int]  # of the workers outside this process

    def run(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[tuple[Job, Future[Result]]]:
        """Each job with its finished future, as they end. Only a few are under way at once, which bounds memory."""
        waiting, running = iter(jobs), dict[Future[Result], Job]()
        while True:
            room = max(JOBS_PER_WORKER * self.count(), 1) - len(running)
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
def this_process() -> Iterator[Workers]:
    yield Workers(_CallingThread(), lambda: 0)


@contextmanager
def cluster(address: str) -> Iterator[Workers]:
    """The workers of a Dask scheduler. It gives the jobs of a worker that dies to another."""
    from distributed import Client

    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"can't reach a Dask scheduler at {address}: {brief_reason(error)}") from error

    def count() -> int:
        if client.status != "running":
            raise CancelledError
        try:
            return len(client.nthreads())
        except OSError as error:
            raise CancelledError from error

    try:
        with client:
            yield Workers(client.get_executor(pure=False), count)
    except CancelledError as error:
        raise InputError(f"lost the Dask scheduler at {address}; run the same command again to resume") from error
