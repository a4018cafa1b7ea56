"""Sparse regression by orthogonal least squares, with bagging."""

import numpy as np
import scipy.linalg

from molscatter.models.arrays import Floats
from molscatter.models.matrix.design import Design, NormalEquations
from molscatter.models.matrix.linear import PathRegressor


class OrthogonalLeastSquares(PathRegressor):
    """The mean of `bags` sparse fits, as in Hirn, Mallat and Poilvert (2017).

    Each fit sees a random `share` of the samples. At each step it takes the feature that most
    lowers the squared error, given those taken before. `terms_` counts the features of one fit.
    `damping` is a slight ridge, which stops a fit from taking a feature that few samples have.
    """

    name = "sparse"

    def __init__(
        self,
        max_terms: int = 1400,
        bags: int = 5,
        share: float = 0.7,
        damping: float = 1e-8,
        scaling: float = 1.0,
        random_state: int = 0,
    ) -> None:
        self.max_terms = max_terms
        self.bags = bags
        self.share = share
        self.damping = damping
        self.scaling = scaling
        self.random_state = random_state

    def _path(self, design: Design, steps: int | None) -> Floats:
        normal, count = NormalEquations(design, design.rows), len(design.rows)
        left_out = int(count * (1 - self.share))
        terms = min(self.max_terms, count - left_out, normal.size) if steps is None else steps - 1
        ridge = self.damping * normal.diagonal().sum() / count + 1e-300
        random, path = np.random.default_rng(self.random_state), np.zeros((terms + 1, normal.size))
        for _ in range(self.bags):
            bag = normal.without(random.choice(design.rows, left_out, replace=False))
            chosen, weights = _greedy_path(bag, ridge, terms)
            path[1:, chosen] += weights[np.arange(terms).clip(max=len(chosen) - 1)] if chosen else 0
        return path / self.bags


def _greedy_path(normal: NormalEquations, ridge: float, terms: int) -> tuple[list[int], Floats]:
    """The features in the order chosen, and their weights (steps, chosen) after each step.

    This is a Cholesky factorisation of XᵀX + ridge that pivots on the gain in fit.
    """
    factor, amounts = np.zeros((terms, normal.size)), np.zeros(terms)
    moments, norms, chosen = normal.moments, normal.diagonal() + ridge, []
    floor = 1e-12 * norms
    for term in range(terms):
        gains = np.divide(moments**2, norms, out=np.zeros(normal.size), where=norms > floor)
        if gains[best := int(gains.argmax())] == 0:
            break
        length = norms[best] ** 0.5
        factor[term] = (normal.row(best) - factor[:term, best] @ factor[:term]) / length
        factor[term, best] = length
        amounts[term] = moments[best] / length
        moments = moments - amounts[term] * factor[term]
        norms -= factor[term] ** 2
        norms[best] = 0
        chosen.append(best)
    count = len(chosen)
    steps = np.triu(np.tile(amounts[:count, None], count))
    return chosen, scipy.linalg.solve_triangular(factor[:count, chosen], steps).T
