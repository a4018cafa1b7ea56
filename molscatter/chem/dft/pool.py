"""Single-threaded child processes, so that a crash or a hang costs one job.

They are plain subprocesses, which a daemonic process such as a Dask worker may start.
"""

import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import Any, Self

import psutil

from molscatter.errors import MolscatterError

DEFAULT_TIMEOUT = 3600.0
STARTUP = 300.0  # seconds for a worker's imports, which do not count against a job
LOG_BYTES = 20_000
THREADS = ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM")
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class Job:
    key: Any
    call: Callable[[], Any]
    """A module's function, or a `partial` of one."""
    memory: float = 0
    """The most that it uses, in bytes."""


@dataclass(frozen=True)
class Outcome:
    key: Any
    result: Any
    cause: str | None
    """Why it failed, or None."""
    log: str


class Worker:
    def __init__(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="molscatter-"))
        self.connection, theirs = Pipe()
        environment = {f"{name}_THREADS": "1" for name in THREADS}
        environment |= dict.fromkeys(("TMPDIR", "PYSCF_TMPDIR"), str(self.scratch))
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        module = [sys.executable, "-u", "-m", "molscatter.chem.dft.worker"]
        with theirs, (self.scratch / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*module, str(theirs.fileno()), self.scratch],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                cwd=self.scratch,
                env=os.environ | environment,
                process_group=0,  # Ctrl-C is for the parent, and is no molecule's failure
            )

    def start(self, job: Job, timeout: float) -> None:
        self.job, self.timeout, self.deadline = job, timeout, time.monotonic() + STARTUP
        os.truncate(self.scratch / "log", 0)
        with suppress(ConnectionError):  # `poll` reports the crash
            self.connection.send(job.call)

    def poll(self) -> Outcome | None:
        """None while the job runs."""
        result, cause = None, f"timed out after {self.timeout:g} s; raise --timeout"
        try:
            reply = None
            if self.connection.poll() and (reply := self.connection.recv()) is None:  # it has begun
                self.deadline = time.monotonic() + self.timeout
            if reply is not None:
                result, cause = reply
            elif time.monotonic() < self.deadline:
                return None
        except (EOFError, OSError):
            code = self.process.wait()
            reason = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            cause = f"the worker crashed ({reason})"
        log = (self.scratch / "log").read_bytes()[-LOG_BYTES:].decode(errors="replace")
        return Outcome(self.job.key, result, cause, log)

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.connection.close()
        shutil.rmtree(self.scratch, ignore_errors=True)


class Pool:
    """By default one worker for each core that this process may use, and most of the free memory.

    `timeout` is in seconds a job, and `memory` in GB for all workers together.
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
        self.size, self.timeout = workers or _usable_cores(), timeout
        self.memory = memory * 1e9 if memory else 0.7 * _free_memory()
        self._workers: list[Worker] = []
        self._busy: list[Worker] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._workers:
            self._workers.pop().close()

    def run(self, jobs: Iterable[Job], until: float = math.inf) -> Iterator[Outcome]:
        """Starts jobs in order, none after the monotonic time `until`. Yields each as it ends."""
        for job in jobs:
            while self._busy and not self._has_room_for(job):
                yield self._next_outcome()
            if time.monotonic() > until:
                break
            self._busy.append(self._idle_worker())
            self._busy[-1].start(job, self.timeout)
        while self._busy:
            yield self._next_outcome()

    def _has_room_for(self, job: Job) -> bool:
        needed = job.memory + sum(worker.job.memory for worker in self._busy)
        return len(self._busy) < self.size and needed <= self.memory

    def _idle_worker(self) -> Worker:
        for worker in self._workers:
            if worker not in self._busy and worker.process.poll() is None:
                return worker
        self._workers.append(Worker())
        return self._workers[-1]

    def _next_outcome(self) -> Outcome:
        while True:
            wait([worker.connection for worker in self._busy], timeout=0.1)
            for worker in self._busy:
                if outcome := worker.poll():
                    self._busy.remove(worker)
                    if outcome.cause is not None:  # it may be hung, or in any state
                        self._workers.remove(worker)
                        worker.close()
                    return outcome


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _free_memory() -> float:
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # no container, or no limit
        free = min(free, int(CONTAINER_LIMIT.read_text()))
    return free
