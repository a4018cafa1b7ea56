"""The kernel and the network as scikit-learn estimators."""

import pickle

import numpy as np
import pytest
import torch
from ase import Atoms
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks
from sklearn.utils.validation import validate_data

from molscatter import MolscatterError
from molscatter.features.readouts import Readouts
from molscatter.models import Kernel, Neural
from molscatter.models.potential import gradients
from tests.samples import dataset, displaced, morse

TINY = {"readouts": Readouts((1,), scales=(0.5, 0.7, 1.0, 1.4), L=1), "width": 2}
SMALL = {"width": 8, "hidden": 16}
each_estimator = pytest.mark.parametrize(
    "estimator",
    [Kernel(steps=3, batch_atoms=1200), Neural(epochs=1, **SMALL)],
    ids=["kernel", "neural"],
)


class OnRows:
    """Reads each row of a matrix as a molecule, so that the checks which need a matrix apply."""

    def _validate_training(self, X, y):
        X, y = validate_data(self, X, y, y_numeric=True)
        self.readouts_ = self.readouts
        return self._molecules(X), y.astype(float)

    def _validate_inputs(self, X):
        return self._molecules(validate_data(self, X, reset=False))

    def _molecules(self, X):
        return [Atoms("H2", [[0, 0, 0], [0, 0, 1.5 + np.sin(x)]]) for x in X.mean(1) / 2]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        tags.regressor_tags.poor_score = True  # one bond length cannot hold a row
        return tags


class KernelOnRows(OnRows, Kernel):
    pass


class NeuralOnRows(OnRows, Neural):
    pass


@estimator_checks.parametrize_with_checks(
    [KernelOnRows(steps=1, rows=1, **TINY), NeuralOnRows(epochs=1, orders=1, hidden=4, **TINY)]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@each_estimator
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_set_params,
    ],
)
def test_scikit_learn_conventions_that_need_no_data(estimator, check):
    check(type(estimator).__name__, estimator)


def test_model_selection_takes_lists_of_atoms():
    structures, energies = dataset(2)
    groups = np.arange(len(energies)) % (len(energies) // 2)
    pipeline = make_pipeline(FunctionTransformer(list), Kernel())
    assert (
        cross_val_score(pipeline, structures, energies, groups=groups, cv=GroupKFold(2)).min() > 0.8
    )
    search = GridSearchCV(Neural(epochs=3, **SMALL), {"rate": [0.0, 0.01]}, cv=2, refit=False)
    assert search.fit(structures, energies).best_params_ == {"rate": 0.01}


@each_estimator
def test_alone_it_adds_up_over_atoms_and_leaves_torch_as_it_was(estimator):
    before = torch.get_rng_state()
    with torch.no_grad():
        fitted = clone(estimator).set_params(random_state=None).fit(*dataset(1))
    first, second = displaced("CH3OH", 0), displaced("NH3", 0)
    second.translate([30, 0, 0])
    both, *parts = pickle.loads(pickle.dumps(fitted)).predict([first + second, first, second])
    assert both == pytest.approx(sum(parts), abs=5e-3)
    assert torch.equal(torch.get_rng_state(), before)
    assert "random_state=None" in repr(fitted) and len(repr(fitted)) < 80
    with pytest.raises(MolscatterError, match="no channel for S"):
        fitted.predict([displaced("CH3SH", 0)])


@each_estimator
def test_bad_input_is_refused(estimator):
    structures = [displaced("H2O", seed) for seed in range(3)]
    for arguments, message in [
        ({"X": np.ones((3, 2))}, "expected a list of ase.Atoms"),
        ({"y": [1, np.nan, 3]}, "y contains NaN"),
        ({"y": [1, 2]}, "inconsistent numbers of samples"),
        ({"groups": [7, 7, 7]}, "1 group"),
        ({"forces": [None, np.zeros((2, 3)), None]}, r"molecule 2: .* shape \(3, 3\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(estimator).fit(**{"X": structures, "y": [1, 2, 3]} | arguments)
    with pytest.raises(NotFittedError):
        estimator.predict(structures)


@each_estimator
def test_threads_and_a_reduced_precision_do_not_change_the_model(estimator, monkeypatch):
    monkeypatch.setattr(gradients, "SHARD_ATOMS", 20)
    structures, energies = dataset(3)
    threads, predictions = torch.get_num_threads(), []
    try:
        for count, is_reduced in [(1, False), (2, True)]:
            torch.set_num_threads(count)
            with torch.autocast("cpu", enabled=is_reduced):
                fitted = clone(estimator).fit(structures, energies)
                predictions.append(fitted.predict(dataset(1, seed=500)[0]))
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(threads)
    np.testing.assert_allclose(*predictions, atol=1e-4, rtol=0)


def test_the_network_ends_up_trained_on_the_groups_that_it_held_out():
    names = ["H2O", "NH3", "H2CO", "HCN", "CH4", "CH3SH"]
    structures = [displaced(name, seed) for name in names for seed in range(6)]
    energies = np.array([morse(atoms)[0] for atoms in structures])
    network = Neural(epochs=400, orders=1, drop_outliers=False, **SMALL).fit(
        structures, energies, groups=np.repeat(names, 6)
    )
    held = ~np.isnan(network.residuals_)
    errors = np.abs(network.predict(structures) - energies)
    assert np.abs(network.residuals_[held]).mean() > 5 * errors[held].mean()
