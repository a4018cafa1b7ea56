"""Parallel work whose result does not depend on the number of threads.

A library that splits one sum among its threads rounds it differently for each number of them, and
gradient descent amplifies that into another model. So in training every operation runs on one
thread, and the threads share out jobs whose bounds depend on the data alone.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from molscatter.scattering.cores import keep_freed_memory


@dataclass(frozen=True)
class Threads:
    """Runs jobs on a pool of threads or, without one, in the caller's."""

    pool: ThreadPoolExecutor | None = None

    def map[T, R](self, work: Callable[[T], R], jobs: Iterable[T]) -> list[R]:
        """The results, in the order of the jobs."""
        jobs = list(jobs)
        if self.pool is None or len(jobs) == 1:
            return [work(job) for job in jobs]
        with_gradients = torch.is_grad_enabled()  # each thread has its own mode

        def run(job: T) -> R:
            with torch.set_grad_enabled(with_gradients):
                return work(job)

        return list(self.pool.map(run, jobs))


@contextmanager
def reproducible_threads(device: torch.device) -> Iterator[Threads]:
    """Hold torch and BLAS to one thread, and yield as many `Threads` as torch had."""
    count = torch.get_num_threads()
    keep_freed_memory()
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, count)
        torch.set_num_threads(1)
        stack.enter_context(_libraries().limit(limits=1, user_api="blas"))
        pool = None
        if device.type == "cpu" and count > 1:
            pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,))
            stack.callback(pool.shutdown, cancel_futures=True)
        yield Threads(pool)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
