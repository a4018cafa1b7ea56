import json

import psutil

from molscatter.storage.store import Store
from tests.commands import Command


def test_a_killed_worker_costs_only_its_own_task(user, api, tiny):
    file = user.folder / "scheduler.json"
    common = "--host", "127.0.0.1", "--scheduler-file", file, "--no-dashboard"
    common += "--dashboard-address", "127.0.0.1:0"
    user.start("scheduler", *common, "--port", 0, module="dask")
    workers = [
        user.start("worker", *common, "--nthreads", 1, "--no-nanny", module="dask") for _ in "ab"
    ]
    for worker in workers:
        next(line for line in worker.stderr if "Registered to" in line)
    address = json.loads(file.read_text())["address"]
    (user.folder / "recipe.toml").write_text(f"{tiny}dask = '{address}'")
    run = Command(["run", "recipe.toml"], user.folder, user.environment | api.environment)

    store = Store(user.folder / "store")
    user.wait_for(lambda: len(store.labelled()) or not run.process.is_alive())
    victim = next(worker for worker in workers if psutil.Process(worker.pid).children())
    orphans = psutil.Process(victim.pid).children()
    victim.kill()
    assert 0 < len(store.labelled()) < 16

    result = run.finished()
    assert "labelled 16 molecules" in result.stdout, result.stderr
    assert len(store.labelled()) == 16
    assert not store.failures()
    assert not set(orphans) & set(user.processes())
