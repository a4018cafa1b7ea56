"""Multilinear regression, as in Eickenberg, Exarchakis, Hirn, Mallat and Thiry (2018)."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from molscatter.models.arrays import Floats
from molscatter.models.matrix.formulas import bilinear_terms, row_norms
from molscatter.models.matrix.linear import FOLDS, Ridge, SmoothRegressor
from molscatter.models.regressor import seeded
from molscatter.models.validation.splits import assign_folds

MAX_ROWS = 10_000  # the factors are learned from this many samples


class Multilinear(SmoothRegressor):
    """f(x) = w·x + Σ_i v_i (a_i·x)(b_i·x) / ‖x‖: a linear term, and `products` bilinear ones.

    Dividing by ‖x‖ makes f grow in proportion to the molecule. The factors a and b lie in the span
    of the leading `components` principal axes and are learned by L-BFGS, which stops where the
    held-out error is least. Ridge regression then gives w and v.
    """

    name = "multilinear"

    def __init__(
        self, products: int = 8, components: int = 200, scaling: float = 1.0, random_state: int = 0
    ) -> None:
        self.products = products
        self.components = components
        self.scaling = scaling
        self.random_state = random_state

    def _fit(
        self, X: Floats, y: Floats, groups: NDArray[Any], baseline: Floats, forces: Any
    ) -> None:
        # Ridge regression validates on these folds first.
        held = assign_folds(groups, FOLDS) < min(2, len(np.unique(groups)) - 1)
        rows = np.random.default_rng(self.random_state).permutation(len(y))[:MAX_ROWS]
        sample = X[rows].astype(float)
        self.metric_ = np.sqrt(np.square(sample).mean(axis=0) + 1e-100) ** -0.5 * sample.any(axis=0)
        sample *= self.metric_
        rank = min(self.components, max(len(rows) // 10, 1))
        _, singular, axes = randomized_svd(sample, rank, random_state=self.random_state)
        whitening = axes.T * (len(rows) ** 0.5 / (singular + 1e-8 * singular[0] + 1e-100))
        parts = (
            sample @ whitening,
            row_norms(torch.tensor(sample)),
            baseline[rows],
            y[rows],
            held[rows],
        )
        self.factors_ = (whitening * self.metric_[:, None]) @ self._factors(
            *map(torch.as_tensor, parts)
        )

        if extra := forces:
            extra = extra._replace(
                ahead=self._widened(extra.ahead), behind=self._widened(extra.behind)
            )
        linear = Ridge(self.scaling).fit(self._widened(X), y, groups, baseline, extra)
        self.coef_, self.baseline_weights_ = linear.coef_, linear.baseline_weights_
        self.residuals_ = np.where(held, linear.residuals_, np.nan)

    def _widened(self, X: Floats) -> Floats:
        """With the bilinear terms as further columns."""
        blocks = (
            torch.tensor(b, dtype=torch.float64) for b in np.array_split(X, len(X) // 2000 + 1)
        )
        terms = torch.cat([bilinear_terms(vars(self), block) for block in blocks])
        return np.hstack([X, terms.numpy().astype(X.dtype)])

    def _factors(
        self, Z: Tensor, norms: Tensor, baseline: Tensor, y: Tensor, held: Tensor
    ) -> Floats:
        """(2, components, products). The linear part is solved for exactly at every step."""
        linear = torch.cat([Z, baseline], dim=1)
        solver = torch.linalg.pinv(linear[~held], rtol=1e-10)

        def unexplained(values: Tensor) -> Tensor:
            return values - linear @ (solver @ values[~held])

        def errors() -> Tensor:
            first, second = Z @ factors
            return unexplained((first * second / norms).sum(1) * norms.mean()) - target

        def loss() -> Tensor:
            optimizer.zero_grad()
            value = errors()[~held].square().mean() + factors.square().sum() * (10 / len(y))
            value.backward()
            return value

        target = unexplained(y)
        spread = target.square().mean().sqrt() + 1e-100
        target = target / spread
        shape = (2, Z.shape[1], self.products)
        factors = (0.01 * torch.randn(shape, generator=seeded(self.random_state))).to(Z)
        optimizer = torch.optim.LBFGS(
            [factors.requires_grad_()], 1, 10, line_search_fn="strong_wolfe"
        )
        trials = []
        for _ in range(20):
            optimizer.step(loss)
            trials.append((errors()[held].abs().mean().item(), factors.detach().clone()))
        return (min(trials, key=lambda trial: trial[0])[1] * norms.mean()).numpy()
