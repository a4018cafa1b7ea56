import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ortho_group
from sklearn.utils.estimator_checks import parametrize_with_checks

from molscatter.scattering.affine import AffineClassifier


def flats(dimension, rows, features=12, noise=0.3):
    """Four classes that cross near the origin, each spread along its own directions."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(4, dimension, features))
    labels = np.tile(np.arange(4), rows)
    spread = np.einsum("rd,rdf->rf", rng.normal(size=(len(labels), dimension)), directions[labels])
    return spread + noise * rng.normal(size=spread.shape), labels


@parametrize_with_checks([AffineClassifier()])
def test_it_is_a_scikit_learn_classifier(estimator, check):
    check(estimator)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(rows=st.integers(1, 20), dimension=st.integers(0, 11))
def test_distances_are_least_squares_residuals(rows, dimension):
    x, y = flats(3, rows)
    queries = np.random.default_rng(1).normal(size=(5, 12))
    found = AffineClassifier(dimension).fit(x, y).distances(queries)
    for k in range(4):
        centre = x[y == k].mean(axis=0)
        basis = np.linalg.svd(x[y == k] - centre)[2][: min(dimension, rows - 1)]
        residuals = (queries - centre) @ (np.eye(12) - basis.T @ basis)
        np.testing.assert_allclose(found[:, k], np.linalg.norm(residuals, axis=1), atol=1e-6)


@pytest.mark.parametrize("dimension", [1, 3, 5])
def test_it_finds_the_dimension_of_the_classes(dimension):
    x, y = flats(dimension, rows=200)
    model = AffineClassifier().fit(x[:400], y[:400])
    assert model.dimension_ == dimension
    nearest_centre = AffineClassifier(0).fit(x[:400], y[:400])
    assert model.score(x[400:], y[400:]) > 0.8 > 0.5 > nearest_centre.score(x[400:], y[400:])


def test_moving_turning_and_scaling_the_features_changes_nothing():
    x, y = flats(3, rows=30)
    moved = 1e3 * x @ ortho_group.rvs(12, random_state=0) + 50
    plain, other = AffineClassifier().fit(x, y), AffineClassifier().fit(moved, y)
    np.testing.assert_allclose(other.distances(moved), 1e3 * plain.distances(x), rtol=1e-6)


def test_copies_of_an_example_do_not_vouch_for_each_other():
    x, y = flats(2, rows=10, noise=0.5)
    copies, labels = np.repeat(x, 3, axis=0), np.repeat(y, 3)
    grouped = AffineClassifier().fit(copies, labels, groups=np.repeat(np.arange(len(x)), 3))
    assert grouped.dimension_ == AffineClassifier().fit(x, y).dimension_
    assert grouped.dimension_ < AffineClassifier().fit(copies, labels).dimension_


def test_one_example_of_each_class_gives_the_nearest_neighbour():
    model = AffineClassifier().fit([[0.0, 0.0], [4.0, 0.0]], ["left", "right"])
    assert model.predict([[1.9, 7.0], [2.1, -3.0]]).tolist() == ["left", "right"]


@pytest.mark.parametrize("dimension", [-1, 12])
def test_a_dimension_that_cannot_tell_classes_apart_is_refused(dimension):
    with pytest.raises(ValueError, match="dimension"):
        AffineClassifier(dimension).fit(*flats(2, rows=20))
