import json

import psutil

from molscatter.storage.store import Store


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
    run = user.start("run", "recipe.toml", environment=api.environment)

    store = Store(user.folder / "store")
    user.wait_for(lambda: len(store.labelled()) or run.poll() is not None)
    victim = next(worker for worker in workers if psutil.Process(worker.pid).children())
    orphans = psutil.Process(victim.pid).children()
    victim.kill()
    assert 0 < len(store.labelled()) < 16

    output, log = run.communicate()
    assert "labelled 16 molecules" in output, log
    assert len(store.labelled()) == 16
    assert not store.failures()
    assert not set(orphans) & set(user.processes())
