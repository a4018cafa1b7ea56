import json
from dataclasses import replace

import numpy as np
import pytest
from ase.optimize import BFGS
from scipy.spatial.distance import pdist

from molscatter import Calculator, MolscatterError, load_model
from molscatter.chem.dft import Method
from molscatter.features.presets import PRESETS
from molscatter.models.training import Training
from molscatter.molecules.molecule import Molecule
from molscatter.steps.add import add
from molscatter.steps.featurize import featurize
from molscatter.steps.label import label, relax
from molscatter.steps.runs import evaluation_of
from molscatter.steps.train import is_stale, train
from molscatter.storage.store import Store
from tests.samples import NAMES, displaced, write_dataset


@pytest.fixture
def store(tmp_path):
    add(store := Store(tmp_path / "store"), [write_dataset(tmp_path / "data.extxyz")])
    return store


def with_value(name, seed, value=-100.0):
    atoms = displaced(name, seed)
    return Molecule(atoms.numbers, atoms.positions, properties={"atomization_energy": value})


def test_featurize_computes_only_what_is_missing(store):
    assert [featurize(store, "readout") for _ in range(2)] == [len(store), 0]
    store.add([with_value("H2O", 77)])
    assert featurize(store, "readout") == 1


def test_a_run_is_reused_until_data_or_settings_change(store, monkeypatch):
    run = train(store, model="ridge", folds=0)
    assert train(store, model="ridge", folds="0") == run and not is_stale(run)
    assert evaluation_of(run) is None
    assert train(store, model="ridge", folds=0, ids=store.ids()[1:], promote=False) != run
    assert list(store.current_runs().values()) == [run]
    monkeypatch.setitem(PRESETS, "readout", replace(PRESETS["readout"], cutoff=4.0))
    assert is_stale(run) and train(store, model="ridge", folds=0) != run


@pytest.mark.parametrize("folds", [3, "fold"])
def test_no_model_is_tested_on_a_conformer_of_what_it_saw(store, monkeypatch, folds):
    fitted, fit, predict = {}, Training.fit, Training._predict

    def spying_fit(job, rows):
        model = fit(job, rows)
        fitted[id(model)] = model, set(job.groups[rows])
        return model

    def spying_predict(job, model, rows):
        assert not fitted[id(model)][1] & set(job.groups[rows])
        return predict(job, model, rows)

    monkeypatch.setattr(Training, "fit", spying_fit)
    monkeypatch.setattr(Training, "_predict", spying_predict)
    evaluation = evaluation_of(train(store, folds=folds))
    assert len(np.unique(store.column("graph"))) <= len(NAMES)
    assert sorted(evaluation.ids) == sorted(store.ids())
    assert evaluation.scores()["mae"] < evaluation.scores()["baseline_mae"]
    assert len(evaluation.learning_curve) > 1
    assert sum(evaluation.importance["l"].values()) == pytest.approx(1)


@pytest.mark.parametrize("model", ["ridge", "kernel"])
def test_a_molecule_with_a_lone_element_is_not_tested(store, model):
    store.add([with_value("CH3SH", 0)], source="data")
    assert train(store, model=model, folds=2).record["tested"] == len(store) - 1


def test_a_model_of_dft_forces_relaxes_water_to_its_dft_geometry(tmp_path):
    store, method = Store(tmp_path / "water"), Method("pbe0", "sto-3g")
    starts = [displaced("H2O", seed, 0.06) for seed in range(17)]
    store.add([Molecule(atoms.numbers, atoms.positions) for atoms in starts[1:]])
    label(store, method, forces=True, workers=1)
    ((_, relaxed),) = relax([Molecule(starts[0].numbers, starts[0].positions)], method, workers=1)
    starts[0].calc = Calculator(train(store, folds=0).model_path)
    assert np.abs(pdist(starts[0].positions) - pdist(relaxed.positions)).max() > 0.04
    BFGS(starts[0], logfile=None).run(fmax=0.005, steps=50)
    assert np.abs(pdist(starts[0].positions) - pdist(relaxed.positions)).max() < 0.01


def test_a_gap_is_taken_as_intensive(store):
    assert not load_model(train(store, "gap", folds=0).model_path).target.extensive


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "energy"}, "energy"),
        ({"preset": "kymatio"}, "unknown preset"),
        ({"model": "rigde"}, "did you mean 'ridge'"),
        ({"model": "kernel", "preset": "kymatio-qm7"}, "--preset readout"),
        ({"engine": "fft"}, "unknown engine"),
        ({"folds": 1}, "folds is 0"),
        ({"folds": "-2"}, "folds is 0"),
        ({"folds": 99}, "too few molecules"),
        ({"folds": "split"}, "split"),
        ({"ids": []}, "too few molecules"),
    ],
)
def test_a_bad_request_leaves_the_store_unchanged(store, options, message):
    before = sorted(store.path.rglob("*"))
    with pytest.raises(MolscatterError, match=message):
        train(store, **options)
    assert sorted(store.path.rglob("*")) == before


def test_out_never_overwrites_another_kind_of_file(store, tmp_path):
    with pytest.raises(MolscatterError, match="not a molscatter model"):
        train(store, out=tmp_path / "data.extxyz")


def test_the_command_prints_json_and_saves_a_model(store, cli, tmp_path):
    done = cli("train", "--model", "sparse", "--folds", "fold", "--json", "--out", "model")
    result = json.loads(done.stdout)
    assert result["n"] == len(store) and result["terms"] > 0 and 0 < result["mae"] < result["rmse"]
    assert load_model(tmp_path / "model").predict([displaced("CH4", 0)])[0] < 0
    failed = cli("train", "--store", "nowhere")
    assert failed.returncode == 1 and failed.stderr.count("\n") == 1 and "no store" in failed.stderr
