import shutil
from dataclasses import replace

import numpy as np
import pytest

from molscatter import MolscatterError, load_model
from molscatter.features.presets import PRESETS
from molscatter.molecules.molecule import Molecule
from molscatter.steps.featurize import featurize
from molscatter.steps.rebuild import plan_rebuild
from molscatter.steps.remove import remove
from molscatter.steps.train import train
from molscatter.storage.store import Store
from molscatter.storage.upkeep import find_damage

PRESET = "kymatio-qm7"


def hydrogen(length):
    energy = {"atomization_energy": 300 * (length - 0.74) ** 2 - 109}
    return Molecule([1, 1], [[0, 0, 0], [0, 0, length]], properties=energy)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("trained"))
    store.add(map(hydrogen, np.linspace(0.6, 0.9, 16)))
    train(store, preset=PRESET, model="ridge", folds=0, ids=store.ids()[2:])
    featurize(store, PRESET)
    store.add([hydrogen(1.0)])  # nobody asked for its features
    return store


@pytest.fixture
def store(trained, tmp_path):
    return Store(shutil.copytree(trained.path, tmp_path / "store"))


def rebuild(store):
    """Returns each job's verb and the start of its object."""
    before, labels = sorted(store.path.rglob("*")), store.values("atomization_energy")
    jobs = plan_rebuild(store)
    assert sorted(store.path.rglob("*")) == before
    for job in jobs:
        job.run()
    assert not plan_rebuild(store) and not find_damage(store)
    np.testing.assert_equal(Store(store.path).values("atomization_energy"), labels)
    return [" ".join(job.description.split()[:2]) for job in jobs]


@pytest.mark.parametrize("change", ["algorithm", "preset"])
def test_stale_features_and_their_model_are_replaced(store, monkeypatch, change):
    assert rebuild(store) == []
    (old,), (first,) = store.feature_sets(), store.runs()
    if change == "algorithm":
        monkeypatch.setattr(type(PRESETS[PRESET]), "algorithm_version", 99)
    else:
        monkeypatch.setattr(
            "molscatter.features.integrals.KYMATIO_QM7", replace(PRESETS[PRESET], max_order=1)
        )
    assert rebuild(store) == ["recompute features", "retrain the"]
    (new,), (kept, second) = store.feature_sets(), store.runs()
    assert (new.key != old.key, new.molecules) == (True, 16)
    assert (kept, store.current_runs()) == (first, {first.target: second})
    assert np.array_equal(second.arrays["ids"], first.arrays["ids"])


@pytest.mark.parametrize(
    ("pattern", "count"), [("*/values/c.*", 16), ("*-labels-*/l/c.*", 16), ("*/id/c.*", 17)]
)
def test_damaged_features_are_recomputed(store, trained, pattern, count):
    next(store.path.glob(f"segments/features-{pattern}")).unlink()
    assert rebuild(store) == ["recompute features"]
    (features,), ids = store.feature_sets(), store.ids()[:16]
    assert features.molecules == count
    expected = trained.features(features.key, ids)
    np.testing.assert_allclose(store.features(features.key, ids), expected, rtol=1e-4)
    assert len(store.feature_labels(features.key)["l"]) == features.width


def test_a_damaged_model_is_retrained(store):
    store.runs()[0].model_path.write_bytes(b"")
    assert rebuild(store) == ["retrain the"]
    (run,) = store.current_runs().values()
    assert load_model(run.model_path).predict([hydrogen(0.74)]) == pytest.approx(-109, abs=1)


def test_a_model_whose_settings_are_lost_is_discarded(store):
    shutil.rmtree(store.runs()[0].segment.path)
    assert rebuild(store) == ["discard the"]
    assert not store.current_runs()


def test_a_model_whose_labels_were_removed_is_not_retrained(store, monkeypatch):
    monkeypatch.setattr("molscatter.steps.train_property.TRAINING_VERSION", -1)
    assert len(plan_rebuild(store)) == 1
    remove(store, property_name="atomization_energy")
    assert not plan_rebuild(store)


def test_damaged_labels_are_never_dropped(store):
    next(store.path.glob("segments/values-*/value/c.*")).unlink()
    with pytest.raises(MolscatterError, match=r"value/c.0 is missing"):
        plan_rebuild(store)


def test_the_command_trains_what_a_changed_recipe_asks_for(store, cli, tmp_path):
    entry = f'[[train]]\npreset = "{PRESET}"\nfolds = 0\nmodel = '
    (tmp_path / "recipe.toml").write_text(f'{entry}"ridge"\n{entry}"pls"\n')
    listed = cli("rebuild", "recipe.toml", "--dry-run").stdout
    assert (listed.count("would train"), len(store.runs())) == (1, 1)
    assert cli("rebuild", "recipe.toml").returncode == 0
    assert [run.record["model"] for run in store.runs()] == ["ridge", "pls"]
