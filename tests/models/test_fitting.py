import json
from dataclasses import replace

import numpy as np
import pytest

import molscatter.models
from molscatter import MolscatterError
from molscatter.features.presets import PRESETS
from molscatter.features.readouts import Readouts
from molscatter.models import Ridge
from molscatter.models.matrix.kinds import MatrixKind
from molscatter.models.matrix.regressor import MatrixRegressor
from molscatter.models.predictor import Predictor
from molscatter.models.registry import MODELS
from molscatter.models.training.fitting import (
    check_model,
    default_model,
    fit_regressor,
    model_settings,
)
from tests.samples import displaced, morse

READOUTS = Readouts((1, 8))


def fit(model):
    structures = [displaced("H2O", seed) for seed in range(8)]
    energies, forces = zip(*map(morse, structures), strict=True)
    return fit_regressor(
        model,
        READOUTS,
        structures,
        np.array(energies),
        groups=np.arange(8),
        baseline=np.ones((8, 1)),
        forces=forces,
    )


def test_the_models_are_listed_without_numpy(imports_of):
    assert "numpy" not in imports_of("from molscatter.models.registry import MODELS; list(MODELS)")


def test_every_estimator_imports_from_the_package():
    for name, kind in MODELS.items():
        estimator = kind.regressor_class()
        assert getattr(molscatter.models, estimator.__name__) is estimator
        assert estimator.kind is kind
        assert json.loads(json.dumps(model_settings(name, READOUTS)))["algorithm_version"] >= 2
    assert not hasattr(molscatter.models, "Lasso")


def test_the_default_model_follows_the_features_the_size_and_the_forces():
    frame = displaced("C6H6", 0)
    forces = np.ones((12, 3))
    assert default_model(PRESETS["coulomb"], [frame]).model == "laplacian"
    assert default_model(PRESETS["kymatio-qm7"], [frame]).model == "ridge"
    assert default_model(READOUTS, [frame] * 2000).model == "kernel"
    assert default_model(READOUTS, [frame] * 20_000)[:2] == ("neural", True)
    cation = frame.copy()
    cation.info["charge"] = 1
    assert default_model(READOUTS, [frame, cation] * 20).model == "neural"
    assert default_model(READOUTS, [frame] * 40 + [cation]).model == "kernel"
    assert default_model(READOUTS, [displaced("H2O", 0)] * 30_000).model == "neural"
    assert default_model(READOUTS, [frame] * 50, [forces] * 50) == ("neural", False, False)
    assert default_model(READOUTS, [frame] * 5, [forces] * 5).model == "kernel"
    assert default_model(READOUTS, [frame] * 2000, [forces] * 50 + [None] * 1950).model == "kernel"


@pytest.mark.parametrize(
    ("model", "preset", "message"),
    [
        ("laplacian", "coulomb", "at most 20000 molecules, and the data have 100000"),
        ("kernel", "readout", "at most 25000 molecules and 500000 atoms"),
        ("neural", "coulomb", "use it with --preset readout"),
        ("kernal", "readout", "did you mean 'kernel'"),
    ],
)
def test_a_wrong_choice_is_refused_from_the_counts_alone(model, preset, message):
    with pytest.raises(MolscatterError, match=message):
        check_model(model, PRESETS[preset], count=100_000, atoms=1_800_000)


def test_a_fit_says_whether_it_used_the_forces():
    assert fit("ridge").used_forces
    assert not fit("laplacian").used_forces


def test_a_predictor_is_restored_with_defaults_and_a_newer_one_is_refused():
    predictor, probe = fit("kernel").predictor, [displaced("H2O", 99)]
    header = json.loads(json.dumps(predictor.header()))
    restored = Predictor.restore(header | {"parameters": {}}, predictor.arrays(), READOUTS)
    assert restored.of_inputs(probe) == predictor.of_inputs(probe)
    with pytest.raises(MolscatterError, match=r"version 99 of 'kernel'.*upgrade molscatter"):
        Predictor.restore(header | {"version": 99}, predictor.arrays(), READOUTS)


def test_no_kind_needs_scikit_learn_to_predict(imports_of):
    code = "from molscatter.models.predictor import MODELS; list(MODELS.values())"
    assert "sklearn" not in imports_of(code)


def root_formula(state, features):
    return features.abs().sqrt() @ features.new_tensor(state["coef_"])


ROOTS = MatrixKind(regressor=f"{__name__}:Roots", formula=root_formula, takes_forces=False)


class Roots(MatrixRegressor):
    kind = ROOTS

    def __init__(self, drop_outliers=True):
        self.drop_outliers = drop_outliers

    def _gram(self, samples, rows):
        roots = np.abs(samples.inputs[rows], dtype=float) ** 0.5
        return roots @ roots.T

    def _fit_without(self, samples, outliers):
        ridge = Ridge()
        outcome = ridge._fit_without(
            replace(samples, inputs=np.abs(samples.inputs) ** 0.5), outliers
        )
        self.coef_ = ridge.coef_
        return outcome


def test_a_new_kind_takes_two_pieces_and_one_line(monkeypatch):
    monkeypatch.setitem(MODELS.homes, "roots", f"{__name__}:ROOTS")
    assert molscatter.models.Roots is Roots
    fitted, probe = fit("roots").predictor, displaced("H2O", 3)
    restored = Predictor.restore(fitted.header(), fitted.arrays(), READOUTS)
    predicted = restored.function.of_molecules([probe]).item() + restored.baseline_weights.item()
    assert predicted == pytest.approx(morse(probe)[0], abs=0.5)
