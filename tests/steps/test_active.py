import numpy as np
import pytest

from molscatter.chem.generation.space import Space
from molscatter.models.file import load_model
from molscatter.molecules.molecule import Molecule
from molscatter.steps import active
from molscatter.steps.generate import new_families
from molscatter.steps.train import train
from molscatter.storage.store import Store

SPACE = Space(("C", "O"), max_heavy=5)


def pair_energy(molecule):
    first, second = np.triu_indices(len(molecule.numbers), 1)
    distances = np.linalg.norm(molecule.positions[first] - molecule.positions[second], axis=1)
    return -100 * float(np.sum(np.exp(-distances)))


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    (families,) = new_families(store, SPACE, 70, lambda _: None)
    molecules = [molecule for _, (molecule,) in families]
    store.add(
        Molecule(m.numbers, m.positions, properties={"energy": pair_energy(m)}) for m in molecules
    )
    return store


def fit(store, ids=None, promote=False):
    return train(store, "energy", model="ridge", folds=0, ids=ids, promote=promote).run


def test_only_a_model_that_is_no_worse_becomes_current(store):
    training, test = active.split(store, "energy")
    assert not set(store.column("graph", training)) & set(store.column("graph", test))
    poor, good = fit(store, training[:10]), fit(store, training)
    assert [active.promote(store, run).promoted for run in (poor, good, poor)] == [
        True,
        True,
        False,
    ]
    assert list(store.current_runs().values()) == [good]
    assert store.runs() == [poor, good]


def test_a_model_that_saw_the_test_set_does_not_block_the_others(store):
    fit(store, promote=True)
    verdict = active.promote(store, fit(store, active.split(store, "energy")[0]))
    assert verdict.promoted
    assert verdict.previous_mae is None


def test_the_pool_is_new_and_leads_with_unseen_elements_then_wide_intervals(store):
    run = fit(store)
    pool = active.propose(store, run, Space(("C", "N", "O"), max_heavy=6), 20)
    keys, molecules = [key for key, _ in pool], [family[0] for _, family in pool]
    assert len(set(keys) - set(store.column("graph"))) == 20
    assert all(key % active.TEST_EVERY for key in keys)
    unseen = sum(7 in molecule.numbers for molecule in molecules)
    assert 0 < unseen < 20
    widths = load_model(run.model_path).assess(molecules[unseen:]).half_width
    assert np.all(np.diff(widths) <= 1e-6)


def test_a_budget_of_time_stores_little_more_than_it_labels(tmp_path, monkeypatch):
    store, clock, labelled = Store(tmp_path), [0.0], []
    (ranked,) = new_families(store, SPACE, 80, lambda _: None)
    monkeypatch.setattr(active, "time", lambda: clock[0])

    def label_one_a_second(ids, deadline):
        for id in ids:
            if clock[0] < deadline:
                clock[0] += 1
                labelled.append(id)

    assert active.acquire(store, ranked, label_one_a_second, seconds=50) == len(store) == 50
    assert labelled == [family[0].id for _, family in ranked[:50]]
    assert len(set(store.column("name"))) == 50
