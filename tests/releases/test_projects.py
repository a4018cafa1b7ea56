"""What a release wrote opens whole. `pin.py` made these files; never rewrite them."""

import json
import shutil
from pathlib import Path

import pytest

from molscatter import load_model
from molscatter.chem.dft import Method
from molscatter.steps.label import label
from molscatter.storage.store import Store
from molscatter.storage.upkeep import find_damage
from tests.releases import pin

RELEASE = Path(__file__).with_name("0.1.0")
EXPECTED = json.loads((RELEASE / "expected.json").read_text())


@pytest.fixture
def project(tmp_path):
    shutil.unpack_archive(RELEASE / "project.zip", tmp_path)
    return tmp_path


def test_the_store_holds_all_that_it_did(project):
    assert find_damage(Store(project / "store")) == []
    found = pin.contents(project / "store")
    for name, expected in EXPECTED["dataset"].items():
        assert found[name] == pytest.approx(expected), name


def test_label_finds_nothing_to_do(project):
    store = Store(project / "store")
    generated = store.values("atomization_energy@pbe/sto-3g")[0]
    for method, extras in ((Method("pbe", "sto-3g"), True), (Method("hf", "sto-3g"), False)):
        done = label(store, method, ids=generated, forces=extras, density=extras)
        assert (len(generated), done.labelled, done.failures) == (14, 0, [])


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_each_model_predicts_as_it_did(project, name):
    expected = EXPECTED["models"][name]
    for quantity, values in pin.answers(load_model(project / expected["path"])).items():
        assert values == pytest.approx(
            expected[quantity], rel=1e-3 * (quantity != "value"), abs=0.02
        )


def test_generate_and_add_recognise_their_work(project, cli):
    assert cli(*pin.STEPS[0].split()).stdout.startswith("generated 0 molecules")
    assert cli("add", "emt.extxyz").stdout.startswith("added 0 molecules, 12 already stored")
    assert [source.name for source in Store(project / "store").sources()] == [
        "pbe/sto-3g",
        "hf/sto-3g",
        "emt",
    ]
