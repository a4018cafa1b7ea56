import re
import socket
from pathlib import Path

import pytest

from molscatter import load_model
from molscatter.chem.xtb import XTB
from molscatter.errors import MolscatterError
from molscatter.flows.checks import check
from molscatter.flows.recipe import Recipe
from molscatter.steps.active.split import Split
from molscatter.steps.add import add
from molscatter.steps.journal import flow_runs
from molscatter.storage.engine.manifest import MANIFEST
from molscatter.storage.store import Store
from tests.samples import write_dataset


def test_a_run_leaves_only_its_results_and_a_second_recomputes_nothing(user, api, tiny):
    tiny = tiny.replace("from_scratch = true\nfolds = 0", "folds = 2")
    first = user.run(tiny)
    assert first.returncode == 0, first.stderr
    assert not user.processes()
    assert not [*user.home.glob(".prefect"), *user.scratch.glob("molscatter*")]
    assert "labelled 16 molecules" in first.stdout
    error = re.search(r"held-out MAE [\d.]+", first.stdout)[0]
    assert "<html" in (user.folder / first.stdout.split("report: ")[1].strip()).read_text()
    assert (user.folder / "energy.model").exists()

    manifest = (user.folder / "store" / MANIFEST).read_bytes()
    second = user.run(tiny, api.environment)
    assert error in second.stdout
    assert (user.folder / "store" / MANIFEST).read_bytes() == manifest
    assert {artifact["key"] for artifact in api.list("artifacts")} == {"errors", "report"}
    assert any(error in entry["message"] for entry in api.list("logs"))


def test_an_error_inside_the_flow_is_one_line_and_makes_no_store(user, api):
    (user.folder / "bad.xyz").write_text("2\n\nH 0 0 0\nH 0 0 0\n")
    result = user.run("[add]\nfiles = ['bad.xyz']", api.environment)
    assert result.returncode == 1
    assert re.fullmatch("error: .*overlap.*\n", result.stderr)
    assert not (user.folder / "store").exists()


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ({"generate": {}, "label": {"xc": "pbe00"}}, "pbe00"),
        ({"generate": {"elements": "I"}, "label": {"basis": "6-31g"}}, "no functions for I"),
        ({"generate": {}, "train": {"preset": "kymatio"}}, "kymatio-qm7"),
        ({"generate": {}, "train": {"preset": "learned"}}, "an earlier"),
        ({"generate": {}, "train": {"delta": "gap@hf/sto-3g"}}, "nor the recipe has hf/sto-3g"),
        ({"generate": {}, "label": {"method": "gfn2-xtb", "density": True}}, "no electron density"),
        ({"generate": {}, "train": {"start": Path("lost.model")}}, "no model lost.model"),
        ({"train": {}}, "no molecules"),
    ],
)
def test_what_would_fail_later_is_refused_first(tmp_path, recipe, cause):
    with pytest.raises(MolscatterError, match=cause):
        check(Recipe.model_validate(recipe), Store(tmp_path))


def test_serve_refuses_a_time_that_prefect_cannot_schedule(user, api):
    cron = "0 2 * * 5L"
    recipe = f"[add]\nsmiles = 'C'\n[schedule]\ncron = '{cron}'"
    serve = user.run(recipe, api.environment, command="serve")
    assert re.fullmatch(f"error: .*{re.escape(cron)}.*\n", serve.stderr)
    assert not (user.folder / "store").exists()


def test_a_changed_value_fails_the_run_or_replaces_the_old_one(user, api):
    file, store = write_dataset(user.folder / "data.extxyz", copies=1), Store(user.folder / "store")
    add(store, [file])
    file.write_text(re.sub(r"gap=\S+", "gap=7", file.read_text(), count=1))
    recipe = """
        [train]
        delta = "gfn2-xtb"
        preset = "readout"
        folds = 0
        [add]
        files = "data.extxyz"
    """
    refused = user.run(recipe, api.environment)
    assert refused.returncode == 1
    assert re.search("error: .*gap of .*replace = true", refused.stderr)
    assert not store.runs()
    (failed,) = flow_runs(store.path)
    assert (failed.state, f"error: {failed.error}") == ("failed", refused.stderr.splitlines()[-1])

    result = user.run(recipe + "replace = true", api.environment)
    assert f"labelled {len(store)} molecules with gfn2-xtb" in result.stdout, result.stderr
    assert [run.state for run in flow_runs(store.path)] == ["failed", "done"]
    assert flow_runs(store.path)[1].result in result.stdout.splitlines()[-2:-1]
    assert 7 in store.values("gap@data")[1]
    assert list(store.current_runs()) == ["atomization_energy@data"]
    assert not store.feature_sets()  # this preset's default model reads none


def test_a_server_that_is_down_is_named(user):
    recipe = "[add]\nsmiles = 'C'\n[schedule]\ninterval = 9"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        serve = user.run(recipe, {"PREFECT_API_URL": url}, command="serve")
        assert re.fullmatch("error: .*PREFECT_API_URL.*\n", serve.stderr)
    assert not (user.folder / "store").exists()


def test_active_learning_spends_its_budget_outside_the_test_set(user, api, by_xtb):
    result = user.run(by_xtb + "[active]\npool = 10\ncount = 3", api.environment)
    assert "chose 3 molecules from a pool of 10" in result.stdout, result.stderr
    store = Store(user.folder / "store")
    assert len(store.labelled(XTB())) == len(store) == 19
    before, after = (set(run.arrays["ids"]) for run in store.runs())
    chosen, _ = Split().parts(store, store.ids()[16:])
    assert after - before == set(chosen)
    assert len(after) < 19
    (current,) = store.current_runs().values()
    assert (user.folder / "energy.model").read_bytes() == current.model_path.read_bytes()


def train_operators_briefly():
    from molscatter.models.densities import training

    training.steps_for = lambda molecules: 2


def test_a_recipe_labels_what_its_operator_and_its_delta_need(user, api):
    recipe = """
        generate = { elements = ["C", "O"], max_heavy = 2, count = 8 }
        label = { xc = "svwn", basis = "3-21g" }
        train = [
            { target = "electron_density", folds = 0, out = "density.model" },
            { delta = "HF/STO-3G", model = "ridge", folds = 0, out = "delta.model" },
        ]
    """
    result = user.run(recipe, api.environment, prepare=train_operators_briefly)
    assert result.returncode == 0, result.stderr
    assert load_model(user.folder / "density.model").method == "svwn/3-21g"
    assert load_model(user.folder / "delta.model").base.name == "atomization_energy@hf/sto-3g"
