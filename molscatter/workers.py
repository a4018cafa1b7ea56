"""Worker processes, the cores and memory that they may use, and ending with one's parent.

Workers are fresh, single-threaded interpreters, so a crash or a hang costs one job. They are plain
subprocesses: they copy nothing of the caller, never import its script, and may be started by a
daemonic process such as a Dask worker.
"""

import faulthandler
import logging
import math
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any, Self

from molscatter.errors import MolscatterError

DEFAULT_TIMEOUT = 3600.0
STARTUP_SECONDS = 300.0  # for a worker's imports, which do not count against a job
MEMORY_SHARE = 0.7  # of what is free; jobs only estimate their needs
LOG_BYTES = 20_000
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)
CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


@dataclass(frozen=True)
class Job:
    """One call to make in a worker.

    Attributes:
        key: Anything by which the caller knows the job. It stays in the caller's process.
        call: A module's function, a method of a picklable object, or a `partial` of one.
        memory: The most that it uses, in bytes.
    """

    key: Any
    call: Callable[[], Any]
    memory: float = 0


@dataclass(frozen=True)
class Outcome:
    """How a job ended.

    Attributes:
        key: The job's.
        result: What the call returned, or None.
        cause: Why it failed, or None.
        log: The end of what it printed.
        killed: Whether its worker was ended from outside, which says nothing about the job.
    """

    key: Any
    result: Any
    cause: str | None = None
    log: str = ""
    killed: bool = False


class Pool:
    """Runs jobs in worker processes, which start when first needed and end with the `with` block.

    A job whose worker is killed from outside, as by the kernel when memory runs out, is tried once
    more.

    Args:
        workers: The most processes. By default, `usable_cores()`.
        timeout: Seconds for one job.
        memory: GB for all workers together. By default, 70% of `free_memory()`.
    """

    def __init__(
        self,
        workers: int | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        memory: float | None = None,
    ) -> None:
        for name, value in {"workers": workers, "timeout": timeout, "memory": memory}.items():
            if value is not None and not value > 0:
                raise MolscatterError(f"{name} must be above 0, not {value:g}")
        self.size = workers or usable_cores()
        self.timeout = timeout
        self.memory = memory * 1e9 if memory else MEMORY_SHARE * free_memory()
        self._workers: list[_Worker] = []
        self._busy: list[_Worker] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._busy.clear()
        while self._workers:
            self._workers.pop().close()

    def run(self, jobs: Iterable[Job], until: float = math.inf) -> Iterator[Outcome]:
        """Starts jobs in order, none after the monotonic time `until`. Yields each as it ends."""
        for job in jobs:
            while self._busy and not self._has_room_for(job):
                yield self._next_outcome()
            if time.monotonic() > until:
                break
            self._start(job, is_retry=False)
        while self._busy:
            yield self._next_outcome()

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Outcome]:
        """The outcome of `function(item)` for each item, in order. Its key is the item's index."""
        jobs = (Job(index, partial(function, item)) for index, item in enumerate(items))
        return sorted(self.run(jobs), key=lambda outcome: outcome.key)

    def _has_room_for(self, job: Job) -> bool:
        needed = job.memory + sum(worker.job.memory for worker in self._busy)
        return len(self._busy) < self.size and needed <= self.memory

    def _start(self, job: Job, is_retry: bool) -> None:
        worker = self._idle_worker()
        self._busy.append(worker)
        worker.start(job, timeout=self.timeout, is_retry=is_retry)

    def _idle_worker(self) -> "_Worker":
        for worker in self._workers:
            if worker not in self._busy and worker.process.poll() is None:
                return worker
        self._workers.append(_Worker())
        return self._workers[-1]

    def _next_outcome(self) -> Outcome:
        while True:
            wait([worker.connection for worker in self._busy], timeout=0.1)
            for worker in list(self._busy):
                outcome = worker.poll()
                if outcome is None:
                    continue
                self._busy.remove(worker)
                if not worker.is_sound:
                    self._workers.remove(worker)
                    worker.close()
                if outcome.killed and not worker.is_retry:
                    self._start(worker.job, is_retry=True)
                else:
                    return outcome


def run_here(jobs: Iterable[Job], until: float = math.inf) -> Iterator[Outcome]:
    """`Pool.run`, in the calling process. Nothing limits a job's time."""
    for job in jobs:
        if time.monotonic() > until:
            break
        yield attempt(job.key, job.call)


def attempt(key: Any, call: Callable[[], Any]) -> Outcome:
    """Makes the call, and turns an exception into a cause of failure."""
    try:
        return Outcome(key, call())
    except MolscatterError as error:
        return Outcome(key, None, cause=str(error))
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        return Outcome(key, None, cause=cause, log=traceback.format_exc())


def usable_cores() -> int:
    """The cores that CPU affinity, a container's quota and a SLURM allocation leave us."""
    if hasattr(os, "sched_getaffinity"):
        limits = [len(os.sched_getaffinity(0))]
    else:
        limits = [os.cpu_count() or 1]
    for folder in _cgroups("cpu"):
        quota = _numbers(folder / "cpu.max")
        quota += _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        if len(quota) == 2:  # no limit is written as "max" or -1
            limits.append(math.ceil(quota[0] / quota[1]))
    limits.append(_slurm("SLURM_CPUS_ON_NODE"))
    return min(limit for limit in limits if limit)


def free_memory() -> float:
    """The bytes that the machine, a container's limit and a SLURM allocation leave us."""
    import psutil  # the transforms count cores on machines that lack it

    free = [psutil.virtual_memory().available]
    for folder in _cgroups("memory"):
        for limit in _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes"):
            free.append(limit - _anonymous_memory(folder))
    per_cpu = _slurm("SLURM_MEM_PER_CPU") * _slurm("SLURM_CPUS_ON_NODE")
    megabytes = _slurm("SLURM_MEM_PER_NODE") or per_cpu
    if megabytes:
        free.append(megabytes * 2**20 - psutil.Process().memory_info().rss)
    return max(min(free), 0)


def exit_with_parent(lifeline: int | None = None, scratch: str | Path | None = None) -> None:
    """Ends this process as soon as its parent ends, even by `kill -9`.

    Args:
        lifeline: The descriptor of a pipe that the parent holds open and never writes to. By
            default, the one that `multiprocessing` gave this process; without one, nothing happens.
        scratch: A folder to delete on the way out.
    """
    if lifeline is None:
        parent = multiprocessing.parent_process()
        if parent is None:
            return
        lifeline = parent.sentinel

    def watch() -> None:
        wait([lifeline])
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of our control group and of those above it, in version 1 or 2."""
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (CGROUPS / controllers / each for each in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    try:
        return [int(word) for word in file.read_text().split() if word.isdigit()]
    except OSError:
        return []


def _anonymous_memory(cgroup: Path) -> int:
    """Bytes in use, less the file cache, which the kernel gives back."""
    with suppress(OSError):
        for line in (cgroup / "memory.stat").read_text().splitlines():
            name, _, amount = line.partition(" ")
            if name in ("anon", "total_rss"):
                return int(amount)
    return 0


def _slurm(variable: str) -> int:
    """0 where SLURM sets no limit."""
    value = os.environ.get(variable, "")
    return int(value) if value.isdigit() else 0


class _Worker:
    def __init__(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="molscatter-"))
        self.is_sound = True
        self.connection, theirs = Pipe()
        environment = dict.fromkeys(THREAD_VARIABLES, "1")
        environment |= dict.fromkeys(("TMPDIR", "PYSCF_TMPDIR"), str(self.scratch))
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        program = f"from {__name__} import _serve; _serve({theirs.fileno()})"
        with theirs, (self.scratch / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", program],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                cwd=self.scratch,
                env=os.environ | environment,
                process_group=0,  # Ctrl-C is for the parent, and is no job's failure
            )

    def start(self, job: Job, timeout: float, is_retry: bool) -> None:
        self.job, self.timeout, self.is_retry = job, timeout, is_retry
        self.deadline = time.monotonic() + STARTUP_SECONDS
        os.truncate(self.scratch / "log", 0)
        with suppress(ConnectionError):  # `poll` reports the crash
            self.connection.send(job.call)

    def poll(self) -> Outcome | None:
        """None while the job runs."""
        try:
            reply = None
            if self.connection.poll():
                reply = self.connection.recv()
                if reply is None:  # the job has begun
                    self.deadline = time.monotonic() + self.timeout
        except (EOFError, OSError):
            code = self.process.wait()
            reason = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            return self._lost(f"the worker crashed ({reason})", killed=-code in FROM_OUTSIDE)
        if reply is not None:
            return Outcome(self.job.key, reply.result, reply.cause, self._log() + reply.log)
        if time.monotonic() < self.deadline:
            return None
        return self._lost(f"timed out after {self.timeout:g} s; raise --timeout")

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.connection.close()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _lost(self, cause: str, killed: bool = False) -> Outcome:
        self.is_sound = False
        return Outcome(self.job.key, None, cause=cause, log=self._log(), killed=killed)

    def _log(self) -> str:
        return (self.scratch / "log").read_bytes()[-LOG_BYTES:].decode(errors="replace")


def _serve(descriptor: int) -> None:
    """A worker's life. It answers a call with None as it begins, then with its outcome."""
    exit_with_parent(sys.stdin.fileno(), scratch=Path.cwd())
    faulthandler.enable()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    connection = Connection(descriptor)
    try:
        while True:
            call = connection.recv()
            connection.send(None)
            connection.send(attempt(None, call))
    except (EOFError, ConnectionError):
        time.sleep(STARTUP_SECONDS)  # the parent is gone, and the watchdog clears up
