"""One job to a core: a job's arrays are too small for torch to split well."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

from molscatter.errors import MolscatterError

T = TypeVar("T")
R = TypeVar("R")

WORTH_A_PROCESS = 8  # jobs
STREAMS = 2

_work: Callable[[Any], Any]


def across_threads(work: Callable[[T], R], jobs: Sequence[T], device: torch.device) -> Iterator[R]:
    """`map`, for jobs that spend their time in large array operations."""
    if device.type != "cpu" or len(jobs) == 1:
        yield from map(work, jobs)
        return
    with _one_thread_each() as cores:
        pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
        yield from _mapped(pool, work, jobs)


def across_processes(
    work: Callable[[T], R], jobs: Sequence[T], device: torch.device
) -> Iterator[R]:
    """`map`, for jobs of many small operations, in which threads would queue for the interpreter.

    This process takes a share too, so that the tables it builds serve the next call's forks.
    """
    count = min(torch.get_num_threads(), len(jobs) // WORTH_A_PROCESS)
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if device.type != "cpu" or count < 2 or not can_fork:
        yield from across_threads(work, jobs, device)
        return
    with _one_thread_each():
        first = work(jobs[0])  # it loads what the forks will need
        pool = ProcessPoolExecutor(count - 1, multiprocessing.get_context("fork"), _adopt, (work,))
        try:
            others = [job for place, job in enumerate(jobs) if place % count]
            theirs = pool.map(_do, others, chunksize=WORTH_A_PROCESS // 2)
            own = iter([first, *map(work, jobs[count::count])])
            yield from (next(theirs if place % count else own) for place in range(len(jobs)))
        except BrokenExecutor:
            raise MolscatterError("a worker process died, perhaps for lack of memory") from None
        finally:
            pool.shutdown(cancel_futures=True)


def across_streams(work: Callable[[T], R], jobs: Sequence[T], device: torch.device) -> Iterator[R]:
    """`map` on a GPU, where one job's transfers overlap another's work. Results are on the host."""
    own = threading.local()

    def start() -> None:
        own.stream = torch.cuda.Stream(device)

    def run(job: T) -> R:
        with torch.cuda.stream(own.stream):
            return work(job)

    yield from _mapped(ThreadPoolExecutor(STREAMS, initializer=start), run, jobs)


def _mapped(pool: ThreadPoolExecutor, work: Callable[[T], R], jobs: Sequence[T]) -> Iterator[R]:
    try:
        yield from pool.map(work, jobs)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _one_thread_each() -> Iterator[int]:
    """Yields the number of cores."""
    # Freeing one large block stops glibc from handing each later array back to the system,
    # which would cost a page fault for every 4 kB of every field.
    torch.empty(30 << 20, dtype=torch.uint8)
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield cores
    finally:
        torch.set_num_threads(cores)


def _adopt(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _leave_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(0)


def _do(job: Any) -> Any:
    return _work(job)
