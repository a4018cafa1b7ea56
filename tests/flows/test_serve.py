import re

import httpx

from molscatter.steps.journal import flow_runs
from molscatter.storage.store import Store


def test_scheduled_runs_take_turns_grow_the_dataset_and_die_with_serve(user, by_xtb):
    recipe = by_xtb.replace("max_heavy = 3", "max_heavy = 5") + "[schedule]\ninterval = 2"
    (user.folder / "recipe.toml").write_text(recipe)
    serve = user.start("serve", "recipe.toml", "--port", 0)
    assert "every 2 s" in serve.stdout.readline()
    address, file = re.search(r"(http\S+) .password in (.*)\)", serve.stdout.readline()).groups()
    api = user.Api(f"{address}/api", (user.folder / file).read_text())
    assert httpx.post(f"{api.url}/flow_runs/filter", timeout=60).status_code == 401
    assert "<html" in httpx.get(f"{address}/v2/", timeout=60).text
    assert "stop that first" in user.run(recipe, command="serve").stderr

    store = Store(user.folder / "store")
    assert any(line.startswith("report:") for line in serve.stdout)
    assert len(store.labelled()) == 16

    def started():
        states = {"state": {"type": {"any_": ["COMPLETED", "RUNNING"]}}}
        runs = api.list("flow_runs", flow_runs=states)
        return len(runs) >= 2 and sorted(runs, key=lambda run: run["start_time"])

    first, second = user.wait_for(started)
    assert first["end_time"] <= second["start_time"]
    assert api.list("flow_runs", flow_runs={"state": {"name": {"any_": ["Skipped"]}}})
    user.wait_for(lambda: len(store) > 16)
    serve.kill()
    user.wait_for(lambda: not user.processes())
    assert (len(store), len(store.runs())) == (32, 1)
    assert [run.state for run in flow_runs(store.path)] == ["done", "interrupted"]
    assert not (user.home / ".prefect").exists()
