import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from molscatter.errors import MolscatterError
from molscatter.flows.checks import check_schedule
from molscatter.flows.recipe import BUILT_IN, TABLES, Schedule, load_recipe
from molscatter.molecules.molecule import Molecule
from molscatter.storage.store import Store

ROOT = Path(__file__).parents[2]


def load(folder, text):
    (folder / "recipe.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_recipe(folder / "recipe.toml")


def test_a_recipe_saved_on_windows_with_paths_beside_it(tmp_path):
    text = "\ufeff[add]\r\nfiles = 'a.xyz'\r\n[generate]\r\nelements = 'o, C'\r\n"
    recipe = load(tmp_path, text)
    assert recipe.add.files == [tmp_path / "a.xyz"]
    assert recipe.generate.space.elements == ("C", "O")


def test_imported_molecules_get_dft_only_by_request(tmp_path):
    assert not load(tmp_path, "[add]\nfiles = ['a.xyz']").needed
    assert not load(tmp_path, "[generate]").labels_everything
    assert load(tmp_path, "[add]\nfiles = ['a.xyz']\n[label]").labels_everything


@pytest.mark.parametrize("key", ["workers = 2", "timeout = 9.0", "memory = 1.0", "dask = 'x'"])
def test_a_table_that_only_says_how_to_run_starts_no_dft_on_molecules_with_values(tmp_path, key):
    recipe, store = load(tmp_path, f"[label]\n{key}"), Store(tmp_path / "store")
    assert not load(tmp_path, f"[generate]\n[label]\n{key}").for_store(store).labels_everything
    store.add([Molecule([1], [0, 0, 0])])
    assert recipe.for_store(store).labels_everything  # there is nothing else to train on
    store.add([Molecule([2], [0, 0, 0], properties={"atomization_energy": 0.0})], source="mine")
    assert not recipe.for_store(store).needed


def test_a_library_is_labelled_only_where_it_is_chosen_and_starting_frames_always(tmp_path):
    text = "[add]\nfiles = 'a.xyz'\n[label]\nxc = 'pbe'\n[active]\ncount = 3\n"
    library, frames = load(tmp_path, text), load(tmp_path, text + "[dynamics]")
    assert (library.candidates, library.labels_everything) == ("store", False)
    assert (frames.labels_everything, frames.needed[0].forces) == (True, True)


def test_densities_are_computed_only_for_models_that_read_them(tmp_path):
    def densities(keys):
        recipe = load(tmp_path, f"[generate]\n[train]\ndelta = 'pbe/sto-3g'\n{keys}")
        return {str(needed.method): needed.density for needed in recipe.needed}

    assert densities("") == {"pbe0/def2-svp": False, "pbe/sto-3g": False}
    assert densities("preset = 'scf'") == {"pbe0/def2-svp": False, "pbe/sto-3g": True}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[generate]\nmax-heavy = 3", r"\[generate\]: 'max-heavy' \(did you mean 'max_heavy'"),
        ("[[train]]\n[[train]]\nmodle = 'ridge'", "'modle' .did you mean 'model'"),
        ("[shedule]", "table 'shedule' .did you mean 'schedule'"),
        ("[generate]\nxc = 'pbe'", r"'xc' in \[generate\] belongs under \[label\]"),
        ("[generate]\ncount = 'many'", r"\[generate\] count: 'many' should be a valid integer"),
        ("[generate]\ncount = true", "count: True should be"),
        ("[generate]\ncount = 0", "greater than 0"),
        ("[generate]\nelements = ['Xx']", "'Xx'"),
        ("generate = 3", "should be a table"),
        ("[add]\nfiles = [1]", "files: 1 should be a path"),
        ("[label]\ntimeout = nan", "finite"),
        ("[active]\ncount = 3\ncandidates = 'generated'", r"needs \[generate\]"),
        ("[active]\ncount = 3\ncandidates = 'mine'", "'generated' or 'store'"),
        ("[active]\nmae = 1", "budget"),
        ("[active]\ncount = 3\n[train]\ndelta = 'hf/sto-3g'", "only a quick method"),
        ("[dynamics]", r"needs \[active\]"),
        ("[active]\ncount = 3\n[dynamics]\n[train]\ntarget = 'gap'", "need an energy"),
        ("[train]\nstart = 'a.model'\nfrom_scratch = true", "either start or from_scratch"),
        ("[generate]\n[active]", "budget"),
        ("[schedule]", "either cron or interval"),
        ("[label]\nmethod = 'xtb'", "unknown label method 'xtb'"),
        ("[label]\nmethod = 'gfn2-xtb'\nxc = 'pbe'", "leave out xc"),
        ("[schedule]\ncron = 'nightly'", "five fields"),
        ("[schedule]\ninterval = 9\ntimezone = 'Mars'", "'Mars'"),
        ("[generate]\ncount = ", "not valid TOML"),
        ("[generate]".encode("utf-16"), "UTF-8"),
        ("", "empty"),
    ],
)
def test_a_fault_is_named_in_one_line(tmp_path, text, message):
    with pytest.raises(MolscatterError, match=message) as caught:
        load(tmp_path, text)
    assert "recipe.toml" in str(caught.value)
    assert "\n" not in str(caught.value)


KEYS = [(name, key) for name, table in TABLES.items() for key in table.model_fields]


@given(st.sampled_from(KEYS), st.data())
def test_a_doubled_letter_leads_to_the_key(tmp_path_factory, entry, data):
    table, key = entry
    at = data.draw(st.integers(0, len(key) - 1))
    with pytest.raises(MolscatterError, match=f"did you mean '{key}'"):
        load(tmp_path_factory.getbasetemp(), f"[{table}]\n{key[: at + 1]}{key[at:]} = 1")


def test_the_recipes_that_we_ship_are_valid(tmp_path):
    assert load_recipe(BUILT_IN).generate.count >= 30
    assert load_recipe(ROOT / "docker/recipe.toml").schedule
    pages = [
        (ROOT / "docs" / page).read_text()
        for page in ("recipes.md", "scheduling.md", "active.md", "densities.md")
    ]
    examples = re.findall(r"```toml\n(.*?)```", "".join(pages), re.DOTALL)
    assert len([load(tmp_path, example) for example in examples]) >= 3


@pytest.mark.parametrize("cron", ["0 25 * * *", "0 2 30 2 *", "R 2 * * *"])
def test_a_time_that_never_comes_is_refused(tmp_path, monkeypatch, cron):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    check_schedule(Schedule(cron="0 2 L * *"))
    with pytest.raises(MolscatterError, match="no time that Prefect can schedule"):
        check_schedule(Schedule(cron=cron))


def test_telemetry_is_off_before_prefect_is_imported(tmp_path):
    code = (
        "import os, sys, molscatter.flows.recipe; assert 'prefect' not in sys.modules; "
        "from prefect.settings import get_current_settings as settings; "
        "print(os.environ['DO_NOT_TRACK'], settings().server.analytics_enabled)"
    )
    environment = {"PREFECT_SERVER_ANALYTICS_ENABLED": "true", "PREFECT_HOME": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert result.stdout.split() == [b"1", b"False"]
