"""Linear regressors on a feature matrix. Each traces a path of fits and picks one by validation."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
import scipy.linalg

from molscatter.models.arrays import Floats, Rows
from molscatter.models.matrix.design import DesignMatrix, NormalEquations, linear_gram
from molscatter.models.matrix.kinds import PLS, RIDGE
from molscatter.models.matrix.regressor import MatrixRegressor, Table
from molscatter.models.regressor import Outcome
from molscatter.models.solvers.outliers import Outliers
from molscatter.models.validation.splits import assign_folds

FOLDS = 10
ENOUGH_HELD_OUT = 1000  # once this many samples have been held out, further folds add little
MAX_HELD_OUT = 5000  # in one fold
PATH_POINTS = 16  # fits with fewer terms that are kept, for the report's curve


class PathRegressor(MatrixRegressor):
    """Chooses among a path of ever richer linear fits, by the mean absolute error in inner folds.

    Attributes:
        coef_: (features,).
        terms_: The number of terms chosen, if the path counts terms.
    """

    counts_terms: ClassVar[bool] = True
    scaling: float

    @abstractmethod
    def _path(self, design: DesignMatrix, steps: int | None) -> Floats:
        """Weights (steps, columns), from the simplest fit on. With None, as far as is useful."""

    def _gram(self, samples: Table, rows: Rows) -> Floats:
        features, baseline = samples.inputs[rows], samples.baseline[rows]
        return linear_gram(features, baseline=baseline, scaling=self.scaling)

    def _fit_without(self, samples: Table, outliers: Outliers) -> Outcome:
        trusted = ~outliers.mask
        X, y, baseline = samples.inputs, samples.values, samples.baseline
        sources = np.arange(len(y))  # the sample that each row comes from
        if samples.forces is not None:
            differences = samples.forces
            X = np.concatenate([X, differences.forward - differences.backward])
            y = np.append(y, differences.values)
            baseline = np.pad(baseline, ((0, len(differences.rows)), (0, 0)))
            sources = np.append(sources, differences.rows)
        rows, folds = np.flatnonzero(trusted[sources]), assign_folds(samples.groups, FOLDS)[sources]

        def design_of(rows: Rows) -> DesignMatrix:
            return DesignMatrix(X, y, baseline=baseline, rows=rows, scaling=self.scaling)

        tested, errors = [], []
        for fold in np.unique(folds[rows]):
            design = design_of(rows[folds[rows] != fold])
            held = rows[folds[rows] == fold][:MAX_HELD_OUT]
            path = self._path(design, None)
            tested.append(held)
            errors.append(design.matrix(held) @ path.T - design.target(held)[:, None])
            if sum(map(len, tested)) >= ENOUGH_HELD_OUT:
                break
        shortest = min(own.shape[1] for own in errors)
        table = np.concatenate([own[:, :shortest] for own in errors])
        best = int(np.abs(table).mean(axis=0).argmin())
        residuals = np.full(len(y), np.nan)
        residuals[np.concatenate(tested)] = table[:, best]

        # The last fold's fit may know more than the kernel that doubted these labels.
        doubted = np.flatnonzero(outliers.mask)
        doubted_errors = design.matrix(doubted) @ path[best] - design.target(doubted)
        wrong = outliers.confirmed(doubted_errors, table[:, best])

        design = design_of(np.flatnonzero(~wrong[sources]))
        path = self._path(design, best + 1)
        self.coef_, baseline_weights = design.unscaled(path[-1])
        if self.counts_terms:
            self.terms_ = len(path) - 1
            lengths = np.geomspace(1, len(path), PATH_POINTS).round().astype(int)
            self.path_terms_ = np.unique(lengths) - 1
            stages = [np.concatenate(design.unscaled(path[terms])) for terms in self.path_terms_]
            self.path_ = np.array(stages)
        return Outcome(
            baseline_weights=baseline_weights, residuals=residuals[: len(trusted)], wrong=wrong
        )


class Ridge(PathRegressor):
    """Minimises ‖Xw − y‖² + α‖w‖², with α chosen among quarter decades.

    Args:
        scaling: Each column is divided by its root mean square to this power. 1 makes all alike.
        drop_outliers: Whether to leave out labels that the others contradict.
    """

    kind = RIDGE
    counts_terms = False

    def __init__(self, scaling: float = 1.0, drop_outliers: bool = True) -> None:
        self.scaling = scaling
        self.drop_outliers = drop_outliers

    def _path(self, design: DesignMatrix, steps: int | None) -> Floats:
        # The eigenvectors of whichever of XXᵀ and XᵀX is smaller serve every α.
        is_wide = len(design.rows) < len(design.columns)
        if is_wide:
            matrix = design.matrix(design.rows)
            square, right_side = matrix @ matrix.T, design.target(design.rows)
        else:
            normal = NormalEquations(design, design.rows)
            square, right_side = normal.matrix, normal.right_side
        values, vectors = scipy.linalg.eigh(square, overwrite_a=True, driver="evd")
        alphas = (values.sum() / len(design.rows) + 1e-300) * 10 ** np.arange(4, -10.1, -0.25)
        path = (right_side @ vectors) / (values.clip(0) + alphas[:steps, None]) @ vectors.T
        return path @ matrix if is_wide else path


class PartialLeastSquares(PathRegressor):
    """Least squares in the Krylov space of XᵀX and Xᵀy, whose dimension is the number of terms.

    Each direction is made conjugate to all earlier ones, twice, so that hundreds stay accurate.

    Args:
        max_terms: The most that validation may choose.
        scaling: Each column is divided by its root mean square to this power. 1 makes all alike.
        drop_outliers: Whether to leave out labels that the others contradict.
    """

    kind = PLS

    def __init__(
        self, max_terms: int = 800, scaling: float = 1.0, drop_outliers: bool = True
    ) -> None:
        self.max_terms = max_terms
        self.scaling = scaling
        self.drop_outliers = drop_outliers

    def _path(self, design: DesignMatrix, steps: int | None) -> Floats:
        normal = NormalEquations(design, design.rows)
        residual = normal.right_side
        terms = min(self.max_terms, len(design.rows), normal.size) if steps is None else steps - 1
        directions, images = np.zeros((2, terms, normal.size))
        round_off = 1e-15 * normal.diagonal().sum()
        path = [np.zeros(normal.size)]
        for term in range(terms):
            direction = residual
            for _ in range(2):
                direction = direction - (images[:term] @ direction) @ directions[:term]
            image = normal.times(direction)
            curvature = direction @ image
            if curvature <= round_off * (direction @ direction):
                break
            directions[term], images[term] = direction / curvature**0.5, image / curvature**0.5
            amount = directions[term] @ residual
            residual = residual - amount * images[term]
            path.append(path[-1] + amount * directions[term])
        return np.array(path)
