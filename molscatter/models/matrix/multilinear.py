"""Multilinear regression, as in Eickenberg, Exarchakis, Hirn, Mallat and Thiry (2018)."""

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from molscatter.models.arrays import Floats, Mask, Rows
from molscatter.models.matrix.design import linear_gram
from molscatter.models.matrix.formulas import bilinear_terms, row_norms
from molscatter.models.matrix.kinds import MULTILINEAR
from molscatter.models.matrix.linear import FOLDS, Ridge
from molscatter.models.matrix.regressor import MatrixRegressor, Table
from molscatter.models.regressor import Outcome, RandomState, Samples, seed_of
from molscatter.models.solvers.outliers import Outliers
from molscatter.models.solvers.threads import reproducible_threads
from molscatter.models.validation.splits import assign_folds

MAX_ROWS = 10_000  # the factors are learned from this many samples
ROWS_PER_COMPONENT = 10  # at least, or the factors overfit
CHECKPOINTS = 20  # of 10 iterations of L-BFGS each


class Multilinear(MatrixRegressor):
    """f(x) = w·x + Σ_i v_i (a_i·x)(b_i·x) / ‖x‖: a linear term, and some bilinear ones.

    Dividing by ‖x‖ makes f grow in proportion to the molecule. The factors a and b are learned by
    L-BFGS, which stops where the held-out error is least. Ridge regression then gives w and v.

    Args:
        products: The number of bilinear terms.
        components: The number of principal axes that the factors may combine.
        scaling: That of the ridge regression.
        drop_outliers: Whether to leave out labels that the others contradict.
        random_state: As in scikit-learn.
    """

    kind = MULTILINEAR

    def __init__(
        self,
        products: int = 8,
        components: int = 200,
        scaling: float = 1.0,
        drop_outliers: bool = True,
        random_state: RandomState = 0,
    ) -> None:
        self.products = products
        self.components = components
        self.scaling = scaling
        self.drop_outliers = drop_outliers
        self.random_state = random_state

    def _gram(self, samples: Table, rows: Rows) -> Floats:
        features, baseline = samples.inputs[rows], samples.baseline[rows]
        return linear_gram(features, baseline=baseline, scaling=self.scaling)

    def _fit_without(self, samples: Table, outliers: Outliers) -> Outcome:
        trusted = ~outliers.mask
        # Ridge regression validates on these folds first.
        folds = assign_folds(samples.groups, FOLDS)
        held = np.isin(folds, np.unique(folds[trusted])[:-1][:2])
        with reproducible_threads(torch.device("cpu")):  # L-BFGS amplifies round-off
            self._learn_factors(samples, np.flatnonzero(trusted), held)

        differences = samples.forces
        if differences is not None:
            differences = differences._replace(
                forward=self._widened(differences.forward),
                backward=self._widened(differences.backward),
            )
        widened = Samples(
            inputs=self._widened(samples.inputs),
            values=samples.values,
            groups=samples.groups,
            baseline=samples.baseline,
            forces=differences,
        )
        ridge = Ridge(scaling=self.scaling)
        outcome = ridge._fit_without(widened, outliers)
        self.coef_ = ridge.coef_
        outcome.residuals[~held] = np.nan  # the factors have seen these
        return outcome

    def _widened(self, X: Floats) -> Floats:
        """With the bilinear terms as further columns."""
        blocks = np.array_split(X, len(X) // 2000 + 1)
        terms = [bilinear_terms(vars(self), torch.tensor(b, dtype=torch.float64)) for b in blocks]
        return np.hstack([X, torch.cat(terms).numpy().astype(X.dtype)])

    def _learn_factors(self, samples: Table, rows: Rows, held: Mask) -> None:
        seed = seed_of(self.random_state)
        rows = np.random.default_rng(seed).permutation(rows)[:MAX_ROWS]
        sample = samples.inputs[rows].astype(float)
        inverse_roots = (np.square(sample).mean(axis=0) + 1e-100) ** -0.25
        self.metric_ = np.where(sample.any(axis=0), inverse_roots, 0.0)
        sample *= self.metric_
        rank = min(self.components, max(len(rows) // ROWS_PER_COMPONENT, 1))
        _, singular, axes = randomized_svd(sample, rank, random_state=seed)
        whitening = axes.T * (len(rows) ** 0.5 / (singular + 1e-8 * singular[0] + 1e-100))
        factors = _factors(
            components=torch.as_tensor(sample @ whitening),
            norms=row_norms(torch.as_tensor(sample)),
            baseline=torch.as_tensor(samples.baseline[rows]),
            values=torch.as_tensor(samples.values[rows]),
            held=torch.as_tensor(held[rows]),
            products=self.products,
            seed=seed,
        )
        self.factors_ = (whitening * self.metric_[:, None]) @ factors


def _factors(
    *,
    components: Tensor,
    norms: Tensor,
    baseline: Tensor,
    values: Tensor,
    held: Tensor,
    products: int,
    seed: int,
) -> Floats:
    """(2, components, products). The linear part is solved for exactly at every step."""
    linear = torch.cat([components, baseline], dim=1)
    solver = torch.linalg.pinv(linear[~held], rtol=1e-10)

    def unexplained(column: Tensor) -> Tensor:
        return column - linear @ (solver @ column[~held])

    target = unexplained(values)
    target /= target.square().mean().sqrt() + 1e-100
    generator = torch.Generator().manual_seed(seed)
    start = 0.01 * torch.randn((2, components.shape[1], products), generator=generator)
    factors = start.to(components).requires_grad_()
    optimizer = torch.optim.LBFGS([factors], lr=1, max_iter=10, line_search_fn="strong_wolfe")

    def errors() -> Tensor:
        first, second = components @ factors
        return unexplained((first * second / norms).sum(1) * norms.mean()) - target

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = errors()[~held].square().mean() + factors.square().sum() * (10 / len(values))
        value.backward()
        return value

    checkpoints = []
    for _ in range(CHECKPOINTS):
        optimizer.step(loss)
        checkpoints.append((errors()[held].abs().mean().item(), factors.detach().clone()))
    _, best = min(checkpoints, key=lambda checkpoint: checkpoint[0])
    return (best * norms.mean()).numpy()
