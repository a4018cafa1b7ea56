"""Sparse regression by orthogonal least squares, with bagging."""

import numpy as np
import scipy.linalg

from molscatter.models.arrays import Floats
from molscatter.models.matrix.design import DesignMatrix, NormalEquations
from molscatter.models.matrix.kinds import SPARSE
from molscatter.models.matrix.linear import PathRegressor
from molscatter.models.regressor import RandomState, seed_of


class OrthogonalLeastSquares(PathRegressor):
    """The mean of several sparse fits, as in Hirn, Mallat and Poilvert (2017).

    At each step a fit takes the feature that most lowers the squared error, given those taken
    before. `terms_` counts the features of one fit.

    Args:
        max_terms: The most that validation may choose.
        bags: The number of fits.
        share: Of the samples, which each fit draws at random.
        damping: A slight ridge, which stops a fit from taking a feature that few samples have.
        scaling: Each column is divided by its root mean square to this power. 1 makes all alike.
        drop_outliers: Whether to leave out labels that the others contradict.
        random_state: As in scikit-learn.
    """

    kind = SPARSE

    def __init__(
        self,
        max_terms: int = 1400,
        bags: int = 5,
        share: float = 0.7,
        damping: float = 1e-8,
        scaling: float = 1.0,
        drop_outliers: bool = True,
        random_state: RandomState = 0,
    ) -> None:
        self.max_terms = max_terms
        self.bags = bags
        self.share = share
        self.damping = damping
        self.scaling = scaling
        self.drop_outliers = drop_outliers
        self.random_state = random_state

    def _path(self, design: DesignMatrix, steps: int | None) -> Floats:
        normal, count = NormalEquations(design, design.rows), len(design.rows)
        left_out = int(count * (1 - self.share))
        terms = min(self.max_terms, count - left_out, normal.size) if steps is None else steps - 1
        ridge = self.damping * normal.diagonal().sum() / count + 1e-300
        random = np.random.default_rng(seed_of(self.random_state))
        path = np.zeros((terms + 1, normal.size))
        for _ in range(self.bags):
            bag = normal.without(random.choice(design.rows, left_out, replace=False))
            chosen, weights = _greedy_path(bag, ridge, terms)
            if chosen:  # a fit that ends early keeps its last weights
                path[1:, chosen] += weights[np.arange(terms).clip(max=len(chosen) - 1)]
        return path / self.bags


def _greedy_path(normal: NormalEquations, ridge: float, terms: int) -> tuple[list[int], Floats]:
    """The features in the order chosen, and their weights (steps, chosen) after each step.

    This is a Cholesky factorisation of XᵀX + ridge that pivots on the gain in fit.
    """
    factor, amounts = np.zeros((terms, normal.size)), np.zeros(terms)
    correlations, norms = normal.right_side, normal.diagonal() + ridge
    round_off = 1e-12 * norms
    chosen: list[int] = []
    for term in range(terms):
        gains = np.zeros(normal.size)
        np.divide(correlations**2, norms, out=gains, where=norms > round_off)
        best = int(gains.argmax())
        if gains[best] == 0:
            break
        length = norms[best] ** 0.5
        factor[term] = (normal.row(best) - factor[:term, best] @ factor[:term]) / length
        factor[term, best] = length
        amounts[term] = correlations[best] / length
        correlations = correlations - amounts[term] * factor[term]
        norms -= factor[term] ** 2
        norms[best] = 0
        chosen.append(best)
    count = len(chosen)
    steps = np.triu(np.tile(amounts[:count, None], count))
    return chosen, scipy.linalg.solve_triangular(factor[:count, chosen], steps).T
