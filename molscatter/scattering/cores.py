"""One job to a core: a job's arrays are too small for torch to split well."""

import ctypes
import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any

import torch

from molscatter.errors import MolscatterError
from molscatter.scattering.devices import requested_jobs
from molscatter.workers import exit_with_parent, usable_cores

JOBS_PER_PROCESS = 8  # the fewest that repay a fork
STREAMS = 2  # on a GPU: one computes while the other transfers

_work: Callable[[Any], Any]  # in a forked worker


def across_threads[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job], device: torch.device
) -> Iterator[Result]:
    """`map`, for jobs that spend their time in large array operations, which release the GIL."""
    if device.type != "cpu" or len(jobs) <= 1:
        yield from map(work, jobs)
        return

    def run(job: Job) -> Result:
        with _single_threaded():
            return work(job)

    keep_freed_memory()
    cores = thread_count()
    if cores == 1:
        yield from map(run, jobs)
    else:
        yield from _in_threads(run, jobs, threads=cores)


def across_processes[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job], device: torch.device
) -> Iterator[Result]:
    """`map`, for jobs of many small operations, in which threads would queue for the GIL.

    It forks only if `n_jobs` was chosen, and otherwise uses threads. This process takes a share
    too, so that the tables it builds serve the next call's forks.
    """
    count = min(thread_count(), len(jobs) // JOBS_PER_PROCESS)
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if requested_jobs() is None or device.type != "cpu" or count < 2 or not can_fork:
        return across_threads(work, jobs, device)
    keep_freed_memory()
    with _single_threaded():  # the forks inherit this; OpenMP's threads would hang in them
        own = [work(jobs[0])]  # it loads what the forks will need
        pool = ProcessPoolExecutor(
            max_workers=count - 1,
            mp_context=multiprocessing.get_context("fork"),
            initializer=_start_worker,
            initargs=(work,),
        )
        try:
            others = [job for index, job in enumerate(jobs) if index % count]
            theirs = pool.map(_run_job, others, chunksize=JOBS_PER_PROCESS // 2)
            own += map(work, jobs[count::count])
            results = [
                next(theirs) if index % count else own[index // count] for index in range(len(jobs))
            ]
        except BrokenExecutor:
            raise MolscatterError("a worker process died, perhaps for lack of memory") from None
        finally:
            pool.shutdown(cancel_futures=True)
    return iter(results)


def across_streams[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job], device: torch.device
) -> Iterator[Result]:
    """`map` on a GPU, where one job's transfers overlap another's work. Results are on the host."""
    own = threading.local()

    def run(job: Job) -> Result:
        if not hasattr(own, "stream"):
            own.stream = torch.cuda.Stream(device)
        with torch.cuda.stream(own.stream):
            return work(job)

    return _in_threads(run, jobs, threads=STREAMS)


def _in_threads[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job], threads: int
) -> Iterator[Result]:
    """Each job sees the caller's chosen device and gradient mode, which belong to a thread."""
    context = copy_context()
    needs_gradient = torch.is_grad_enabled()

    def run(job: Job) -> Result:
        with torch.set_grad_enabled(needs_gradient):
            return context.copy().run(work, job)

    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(run, jobs)
    finally:
        pool.shutdown(cancel_futures=True)


def thread_count() -> int:
    """As `n_jobs` asks. Torch's count respects OMP_NUM_THREADS, but not a container's quota."""
    n_jobs = requested_jobs() or -1
    if getattr(_thread, "is_single_threaded", False):  # a job does not start a pool of its own
        return 1
    if n_jobs > 0:
        return n_jobs
    available = min(torch.get_num_threads(), usable_cores())
    return max(available + 1 + n_jobs, 1)  # -2 is all but one, as in scikit-learn


_thread = threading.local()


@contextmanager
def _single_threaded() -> Iterator[None]:
    """Keep torch's operations in the calling thread, without changing what other threads do.

    `torch.set_num_threads` would also set the count of every thread that the user starts later.
    OpenMP and MKL have a count for each thread.
    """
    threads = torch.get_num_threads()  # a thread's first call also sets its counts
    was_single = getattr(_thread, "is_single_threaded", False)
    set_openmp = _native("omp_set_num_threads") or torch.set_num_threads
    set_mkl = _native("MKL_Set_Num_Threads_Local")
    set_openmp(1)
    mkl_threads = set_mkl(1) if set_mkl else 0
    _thread.is_single_threaded = True
    try:
        yield
    finally:
        _thread.is_single_threaded = was_single
        set_openmp(threads)
        if set_mkl:
            set_mkl(mkl_threads)


@cache
def _native(name: str) -> Callable[[int], Any] | None:
    """A C function of the libraries that torch is linked to, if this build has it."""
    return getattr(ctypes.CDLL(torch._C.__file__), name, None)


@cache
def keep_freed_memory() -> None:
    """Freeing one large block stops glibc from handing each later array back to the system.

    That would cost a page fault for every 4 kB of every field. Its threshold rises up to 32 MB.
    """
    torch.empty(30 << 20, dtype=torch.uint8, device="cpu")


def _start_worker(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    exit_with_parent()


def _run_job(job: Any) -> Any:
    return _work(job)
