from dataclasses import replace

import numpy as np
import pytest

from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.steps.active.errors import Errors
from molscatter.steps.active.gate import is_worse, promote
from molscatter.steps.active.split import Split
from molscatter.steps.train import train
from molscatter.storage.store import Store
from tests.samples import displaced, morse

SPLIT = Split(by_frame=True)


@pytest.fixture
def store(tmp_path):
    def frame(seed):
        atoms = displaced("H2O", seed, size=0.08)
        energy, forces = morse(atoms)
        labels = {"properties": {"energy": energy}, "forces": {"forces": forces}}
        return Molecule(atoms.numbers, atoms.positions, **labels)

    store = Store(tmp_path)
    store.add(map(frame, range(60)), quantities={"energy": Quantity("kcal/mol", True, "forces")})
    return store


def fit(store, count=None, promote=False):
    ids = None if promote else SPLIT.parts(store, store.ids())[0][:count]
    return train(
        store, "energy", model="ridge", folds=0, smiles=False, ids=ids, promote=promote
    ).run


def test_a_lucky_model_does_not_hold_back_its_successors():
    random = np.random.default_rng(0)
    trials = random.normal(size=(400, 2, 5))
    held = [is_worse(new, old, groups=np.arange(5)) for new, old in trials]
    assert np.mean(held) < 0.06
    new, old = random.normal(size=(2, 200))
    assert is_worse(1.5 * new, old, groups=np.arange(200))
    assert not is_worse(1.5 * new, old, groups=np.zeros(200, int))  # frames of one molecule


def test_only_a_model_that_is_clearly_worse_is_held_back(store):
    poor, good = fit(store, 5), fit(store, 25)
    assert [promote(store, run, SPLIT).run for run in (poor, good, poor)] == [poor, good, good]
    assert list(store.current_runs().values()) == [good]


def test_worse_forces_alone_hold_a_model_back(store, monkeypatch):
    poor, good = fit(store, 5), fit(store, 25)
    promote(store, good, SPLIT)
    measure = Errors.of

    def with_exact_energies(*arguments):
        errors = measure(*arguments)
        return replace(errors, values=0 * errors.values)

    monkeypatch.setattr(Errors, "of", with_exact_energies)
    verdict = promote(store, poor, SPLIT)
    assert verdict.run == good
    assert "one's forces are worse" in verdict.reason


def test_a_model_that_saw_the_test_set_does_not_block_the_others(store):
    fit(store, promote=True)
    poor = fit(store, 5)
    assert promote(store, poor, SPLIT).run == poor
