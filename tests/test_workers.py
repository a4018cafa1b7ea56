import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from molscatter.workers import Job, Pool


def outcomes(pool, jobs, **options):
    with pool:
        return {outcome.key: outcome for outcome in pool.run(jobs, **options)}


def test_a_crash_a_hang_and_an_exception_each_cost_one_job():
    calls = {
        "crash": os.abort,
        "hang": partial(time.sleep, 1000),
        "raise": partial(int, "x"),
        "fine": partial(os.getenv, "OPENBLAS_NUM_THREADS"),
    }
    before = psutil.Process().children()
    done = outcomes(Pool(2, timeout=2), [Job(key, call) for key, call in calls.items()])
    assert "crashed (Aborted" in done["crash"].cause
    assert "timed out after 2 s" in done["hang"].cause
    assert done["raise"].cause.startswith("ValueError")
    assert "Traceback" in done["raise"].log
    assert (done["fine"].cause, done["fine"].result, done["fine"].log) == (None, "1", "")
    assert psutil.Process().children() == before


@pytest.mark.parametrize(("memory", "processes"), [(0.4e9, 2), (0.6e9, 1), (5e9, 1)])
def test_jobs_run_together_only_within_the_memory_budget(memory, processes):
    done = outcomes(Pool(2, memory=1), [Job(key, os.getpid, memory) for key in range(3)])
    assert len({outcome.result for outcome in done.values()}) == processes


def test_nothing_starts_after_the_time_is_up():
    jobs = [Job(key, partial(time.sleep, 0.5)) for key in range(3)]
    assert list(outcomes(Pool(1), jobs, until=time.monotonic() + 0.4)) == [0]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity")
def test_workers_follow_the_cpu_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert Pool().size == 1
    finally:
        os.sched_setaffinity(0, cores)


PARENT = """
import os, time
from functools import partial
from molscatter.workers import Job, Pool
with Pool(2) as pool:
    for outcome in pool.run([Job(0, partial(time.sleep, 1000)), Job(1, os.getpid)]):
        print(outcome.cause, flush=True)
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_or_scratch_file_outlives_the_parent(ending, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT],
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        start_new_session=True,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        assert parent.stdout.readline() == b"None\n"
        workers = psutil.Process(parent.pid).children()
        os.killpg(parent.pid, ending)
        assert parent.stdout.read() == b""  # the interrupted job is not reported as a failure
    assert len(workers) == 2
    deadline = time.monotonic() + 60
    while any(map(is_alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_alive, workers))
    assert not list(tmp_path.iterdir())


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
