import numpy as np
import pytest

from molscatter.features.engine import compute_features
from molscatter.features.readouts import Readouts
from molscatter.models import Ridge
from molscatter.models.composition import Composition
from molscatter.models.registry import MODELS
from molscatter.models.solvers.outliers import find_outliers
from molscatter.models.solvers.threads import Threads
from molscatter.models.training.fitting import fit_regressor
from tests.samples import displaced, morse

NAMES = ["H2O", "CH4", "H2CO", "CH3OH", "C2H4"]


def frames(seeds):
    structures = [displaced(name, seed, 0.02) for name in NAMES for seed in seeds]
    return structures, np.array([morse(atoms)[0] for atoms in structures])


@pytest.mark.parametrize("model", MODELS)
def test_every_model_names_wrong_labels_and_is_as_good_without_them(model, monkeypatch):
    monkeypatch.setattr(MODELS["neural"].regressor_class(), "_epochs", lambda self, count: 40)
    (structures, energies), (new, reference) = frames(range(16)), frames(range(50, 54))
    composition = Composition.of(structures)

    def fit(values):
        found = fit_regressor(
            model,
            Readouts((1, 6, 8), L=1),
            structures,
            values,
            groups=np.arange(len(values)),
            baseline=composition.columns(structures),
        )
        inputs = new
        if found.predictor.kind.takes_features:
            inputs = compute_features(found.predictor.descriptor, new)
        offsets = composition.columns(new) @ found.predictor.baseline_weights
        return found, np.abs(found.predictor.of_inputs(inputs) + offsets - reference).mean()

    spoiled = energies.copy()
    spoiled[[3, 20, 70]] = [0, -energies[20], energies[70] + 60]
    (clean, clean_error), (found, error) = fit(energies), fit(spoiled)
    assert not clean.suspects
    assert [suspect.row for suspect in found.suspects] == [3, 20, 70]
    assert [s.expected for s in found.suspects] == pytest.approx(energies[[3, 20, 70]], abs=5)
    assert np.isnan(found.residuals[[3, 20, 70]]).all()
    assert error < 1.5 * clean_error


def smooth(seed, count=120):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 10, count)
    return x, np.sin(x) + random.normal(0, 0.02, count)


def outliers(x, values, baseline=None):
    def gram_of(rows):
        return 1 / (1 + (x[rows, None] - x[rows]) ** 2)

    baseline = np.ones((len(x), 1)) if baseline is None else baseline
    found = find_outliers(gram_of, values=values, baseline=baseline, threads=Threads())
    return set(np.flatnonzero(found.mask))


def test_exactly_the_spoiled_labels_are_found_in_any_unit():
    """But for about 2 sets in 100, where wrong labels lie together or hide one another."""
    exact = 0
    for seed in range(100):
        x, values = smooth(seed)
        random = np.random.default_rng([seed, 1])
        rows = random.choice(len(x), seed % 13, replace=False)
        values[rows] += random.choice([3, -10, 1e3, -1e30], len(rows))
        found = outliers(x, values)
        assert outliers(x, 1e-6 * values) == outliers(x, 1e6 * values) == found
        assert found == set(rows) or len(rows) > 1
        exact += found == set(rows)
    assert exact >= 97


def test_rare_samples_are_kept():
    x, values = smooth(0)
    x[0], values[0] = 14, 4  # far from the others
    has_rare_element = np.arange(len(x)) == 1
    values[1] += 500
    assert not outliers(x, values, np.column_stack([np.ones(len(x)), has_rare_element]))


def test_single_samples_among_exact_copies_are_judged_by_their_like():
    random = np.random.default_rng(0)
    x = np.concatenate([np.repeat(np.arange(50.0), 4), 50 + np.arange(80.0)])
    values = np.sin(x / 3) + random.normal(0, 0.05, 130)[x.astype(int)]
    values[250] += 20
    assert outliers(x, values) == {250}


def test_a_property_that_is_mostly_zero_is_not_wrong():
    x, _ = smooth(0)
    assert not outliers(x, np.where(np.arange(len(x)) < 5, 1.0, 0.0))


def test_labels_can_be_insisted_on():
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = X.sum(1) + np.where(np.arange(60) == 9, 50, 0)
    assert Ridge().fit(X, y).suspects_.tolist() == [9]
    assert not len(Ridge(drop_outliers=False).fit(X, y).suspects_)
