"""What a release wrote opens whole. `pin.py` made these files; never rewrite them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from ase.build import molecule

from molscatter import load_densities, load_model
from molscatter.chem.dft import Method
from molscatter.density import COARSE_TERMS
from molscatter.molecules.molecule import Molecule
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


def test_a_method_keeps_its_fit_of_densities_and_a_new_one_gets_the_finer(project):
    store, hydrogen = Store(project / "store"), molecule("H2")
    before, ids = load_densities(store.path, "pbe/sto-3g"), store.ids()
    store.add([Molecule(hydrogen.numbers, 1.01 * hydrogen.positions)])
    (new,) = np.setdiff1d(store.ids(), ids).tolist()
    for method, is_fine in ((Method("pbe", "sto-3g"), False), (Method("slater", "sto-3g"), True)):
        label(store, method, ids=[new], density=True, workers=1)
        density = load_densities(store.path, str(method))[new]
        assert density.is_fine == is_fine
    after = load_densities(store.path, "pbe/sto-3g")
    for id_, density in before.items():
        assert density.signature.shape[-1] == COARSE_TERMS
        np.testing.assert_array_equal(after[id_].signature, density.signature)
    assert find_damage(store) == []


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
