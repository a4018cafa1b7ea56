import os
import signal
import subprocess
import sys
import time
from functools import partial
from types import SimpleNamespace

import psutil
import pytest

from molscatter import workers as module
from molscatter.workers import Job, Pool, free_memory, usable_cores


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


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Writes a machine of 64 cores with these control groups."""
    monkeypatch.setattr(module, "CGROUPS", tmp_path)
    monkeypatch.setattr(module, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("SLURM_CPUS_ON_NODE", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"):
        monkeypatch.delenv(name, raising=False)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write


@pytest.mark.parametrize(
    "files",
    [
        {
            "own": "0::/job/step\n",
            "job/step/cpu.max": "max 100000\n",
            "job/step/memory.max": "max\n",
            "job/cpu.max": "250000 100000\n",
            "job/memory.max": "3000000\n",
            "job/memory.stat": "anon 1000000\nfile 1500000\n",
        },
        {
            "own": "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
            "cpu,cpuacct/cpu.cfs_quota_us": "250000\n",
            "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            "cpu,cpuacct/docker/cpu.cfs_quota_us": "-1\n",
            "cpu,cpuacct/docker/cpu.cfs_period_us": "100000\n",
            "memory/memory.limit_in_bytes": "3000000\n",
            "memory/memory.stat": "total_cache 1500000\ntotal_rss 1000000\n",
        },
    ],
    ids=["version 2", "version 1"],
)
def test_a_containers_limits_are_kept(cgroups, files):
    assert usable_cores() == 64
    cgroups(files)
    assert (Pool().size, free_memory()) == (3, 2e6)


@pytest.mark.parametrize("memory", [{"SLURM_MEM_PER_NODE": "4"}, {"SLURM_MEM_PER_CPU": "1"}])
def test_a_slurm_allocation_is_kept(cgroups, monkeypatch, memory):
    for name, value in (memory | {"SLURM_CPUS_ON_NODE": "4"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=2**20))
    assert (usable_cores(), free_memory()) == (4, 3 * 2**20)


def test_map_keeps_the_order():
    with Pool(2) as pool:
        assert [outcome.result for outcome in pool.map(int, ["3", "x", "1"])] == [3, None, 1]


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
