"""Linear regressors on a feature matrix. Each traces a path of fits and picks one by validation."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.linalg
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import validate_data

from molscatter.features.engine import compute_features
from molscatter.models.arrays import Floats, Rows
from molscatter.models.finite_differences import FiniteDifferences
from molscatter.models.matrix.design import Design, NormalEquations
from molscatter.models.registry import MODELS
from molscatter.models.regressor import Regressor
from molscatter.models.validation.splits import assign_folds

FOLDS = 10
ENOUGH_HELD_OUT = 1000  # once this many samples have been held out, further folds add little


class MatrixRegressor(Regressor):
    def learned(self, X: Any) -> Floats:
        features = torch.tensor(validate_data(self, X, reset=False, dtype=float))
        kind: Any = MODELS[self.name]
        return kind.formula(vars(self), features).numpy()

    def _checked(self, X: Any, y: Any) -> tuple[Any, Floats]:
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32], y_numeric=True)
        return X, y.astype(float)


class Differences(NamedTuple):
    """f(ahead) − f(behind) = values, for pairs of feature rows near the samples in `rows`."""

    ahead: Floats
    behind: Floats
    values: Floats
    rows: Rows


class SmoothRegressor(MatrixRegressor):
    """It can also learn from differences, which is how it takes forces."""

    def encode_forces(self, descriptor: Any, structures: Any, forces: Any) -> Differences:
        slopes = FiniteDifferences.of(structures, forces)
        ahead, behind = (compute_features(descriptor, s) for s in (slopes.ahead, slopes.behind))
        return Differences(ahead, behind, slopes.values, slopes.rows)


class PathRegressor(SmoothRegressor):
    """`scaling` is the power of each column's size that it is divided by: 1 makes all alike."""

    counts_terms: ClassVar[bool] = True
    scaling: float

    @abstractmethod
    def _path(self, design: Design, steps: int | None) -> Floats:
        """Weights (steps, columns), from the simplest fit on. With None, as far as is useful."""

    def _fit(
        self, X: Floats, y: Floats, groups: NDArray[Any], baseline: Floats, forces: Any
    ) -> None:
        samples = len(y)
        if extra := forces:
            X, y = np.concatenate([X, extra.ahead - extra.behind]), np.append(y, extra.values)
            groups = np.append(groups, groups[extra.rows])
            baseline = np.pad(baseline, ((0, len(extra.rows)), (0, 0)))
        folds = assign_folds(groups, FOLDS)
        errors = []
        for fold in np.unique(folds):
            design = Design(X, y, baseline, np.flatnonzero(folds != fold), self.scaling)
            held = np.flatnonzero(folds == fold)[: 5 * ENOUGH_HELD_OUT]
            predicted = design.matrix(held) @ self._path(design, None).T
            errors.append((held, predicted - design.target(held)[:, None]))
            if sum(len(rows) for rows, _ in errors) >= ENOUGH_HELD_OUT:
                break
        common = min(table.shape[1] for _, table in errors)
        table = np.concatenate([table[:, :common] for _, table in errors])
        best = int(np.abs(table).mean(axis=0).argmin())
        self.residuals_ = np.full(len(y), np.nan)
        self.residuals_[np.concatenate([rows for rows, _ in errors])] = table[:, best]
        self.residuals_ = self.residuals_[:samples]

        design = Design(X, y, baseline, np.arange(len(y)), self.scaling)
        path = self._path(design, best + 1)
        self.coef_, self.baseline_weights_ = design.unscaled(path[-1])
        if self.counts_terms:
            self.terms_ = len(path) - 1
            self.path_terms_ = np.unique(np.geomspace(1, len(path), 16).round().astype(int)) - 1
            stages = [np.concatenate(design.unscaled(path[terms])) for terms in self.path_terms_]
            self.path_ = np.array(stages)


class Ridge(PathRegressor):
    """Minimises ‖Xw − y‖² + α‖w‖², with α chosen among quarter decades."""

    name = "ridge"
    counts_terms = False

    def __init__(self, scaling: float = 1.0) -> None:
        self.scaling = scaling

    def _path(self, design: Design, steps: int | None) -> Floats:
        # The eigenvectors of whichever of XXᵀ and XᵀX is smaller serve every α.
        if wide := len(design.rows) < len(design.columns):
            matrix = design.matrix(design.rows)
            square, right_side = matrix @ matrix.T, design.target(design.rows)
        else:
            normal = NormalEquations(design, design.rows)
            square, right_side = normal.matrix, normal.moments
        values, vectors = scipy.linalg.eigh(square, overwrite_a=True, driver="evd")
        alphas = (values.sum() / len(design.rows) + 1e-300) * 10 ** np.arange(4, -10.1, -0.25)
        path = (right_side @ vectors) / (values.clip(0) + alphas[:steps, None]) @ vectors.T
        return path @ matrix if wide else path


class PartialLeastSquares(PathRegressor):
    """Least squares in the Krylov space of XᵀX and Xᵀy, whose dimension is the number of terms.

    Each direction is made conjugate to all earlier ones, twice, so that hundreds stay accurate.
    """

    name = "pls"

    def __init__(self, max_terms: int = 800, scaling: float = 1.0) -> None:
        self.max_terms = max_terms
        self.scaling = scaling

    def _path(self, design: Design, steps: int | None) -> Floats:
        normal = NormalEquations(design, design.rows)
        residual = normal.moments
        terms = min(self.max_terms, len(design.rows), normal.size) if steps is None else steps - 1
        directions, images = np.zeros((2, terms, normal.size))
        path, floor = [np.zeros(normal.size)], 1e-15 * normal.diagonal().sum()
        for term in range(terms):
            direction = residual
            for _ in range(2):
                direction = direction - (images[:term] @ direction) @ directions[:term]
            image = normal.times(direction)
            if (energy := direction @ image) <= floor * (direction @ direction):
                break
            directions[term], images[term] = direction / energy**0.5, image / energy**0.5
            amount = directions[term] @ residual
            residual = residual - amount * images[term]
            path.append(path[-1] + amount * directions[term])
        return np.array(path)
