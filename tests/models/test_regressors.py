import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from molscatter.models import (
    Laplacian,
    Multilinear,
    OrthogonalLeastSquares,
    PartialLeastSquares,
    Ridge,
)
from molscatter.models.validation.splits import assign_folds, hold_out

LINEAR = [Ridge(), PartialLeastSquares(), OrthogonalLeastSquares()]


@parametrize_with_checks([*LINEAR, Multilinear(), Laplacian()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", LINEAR)
def test_a_linear_law_is_recovered_beside_its_baseline(estimator):
    random = np.random.default_rng(0)
    X, baseline = random.normal(size=(90, 12)) * np.logspace(-3, 3, 12), random.poisson(3, (90, 2))
    weights = random.normal(size=12) / X.std(axis=0)
    estimator.fit(X, X @ weights + baseline @ [-100, 7], baseline=baseline.astype(float))
    np.testing.assert_allclose(estimator.coef_, weights, rtol=1e-4)
    np.testing.assert_allclose(estimator.baseline_weights_, [-100, 7], rtol=1e-4)


@pytest.mark.parametrize("columns", [30, 1500])  # with the Gram matrix, and without
def test_sparse_finds_the_few_terms_that_matter(columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(150, columns))
    y = X[:, [3, 17, 22]] @ [5, -4, 3] + random.normal(0, 0.1, 150)
    fitted = OrthogonalLeastSquares().fit(X, y)
    assert fitted.terms_ <= 6
    assert np.flatnonzero(np.abs(fitted.coef_) > 0.1).tolist() == [3, 17, 22]


@pytest.mark.parametrize("columns", [20, 700])
def test_pls_equals_scikit_learns(columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 6)) @ random.normal(size=(6, columns))
    y = X[:, 0] + random.normal(0, 0.1, 60)
    X += random.normal(0, 0.1, X.shape)
    ours = PartialLeastSquares(max_terms=4, scaling=0).fit(X, y)
    theirs = PLSRegression(ours.terms_, scale=False).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)


def test_multilinear_learns_a_product_that_ridge_cannot():
    X = np.random.default_rng(0).normal(size=(700, 5)) + np.array([9, 0, 0, 0, 0])
    y = X[:, 1] * X[:, 2] + X[:, 3]
    scores = [m.fit(X[:500], y[:500]).score(X[500:], y[500:]) for m in (Multilinear(), Ridge())]
    assert scores[0] > 0.95 > 0.6 > scores[1]


def test_duplicates_do_not_flatter_the_residuals():
    random = np.random.default_rng(0)
    X, y = np.tile(random.normal(size=(40, 80)), (4, 1)), np.tile(random.normal(size=40), 4)
    assert np.abs(Ridge().fit(X, y).residuals_).mean() < 0.1
    assert np.abs(Ridge().fit(X, y, groups=np.arange(160) % 40).residuals_).mean() > 0.5


@given(st.lists(st.integers(0, 12), min_size=2).filter(lambda g: len(set(g)) > 1), st.floats(0, 1))
def test_splits_keep_groups_whole(groups, share):
    groups = np.array(groups)
    held, folds = hold_out(groups, share, 1000), assign_folds(groups, 3)
    assert held.any() and not held.all() and not set(groups[held]) & set(groups[~held])
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
