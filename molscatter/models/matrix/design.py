"""The design matrix of a linear regression, and its normal equations."""

import copy

import numpy as np

from molscatter.models.arrays import Floats, Rows, least_squares

MAX_COLUMNS = 8000  # those that the most samples have; their Gram matrix takes 0.5 GB
BLOCK_ROWS = 3000  # 0.2 GB in float64


class DesignMatrix:
    """Some rows of a feature matrix, with the baseline projected out and the columns scaled.

    The rows are read in blocks, so that a large float32 matrix is never copied whole.

    Args:
        X: (samples, features).
        y: (samples,).
        baseline: (samples, columns).
        rows: The training samples, from which the projection and the scales come.
        scaling: Each column is divided by its root mean square to this power.
    """

    def __init__(
        self, X: Floats, y: Floats, *, baseline: Floats, rows: Rows, scaling: float
    ) -> None:
        self._X = X
        self._baseline = baseline
        self.rows = rows
        support = np.zeros(X.shape[1], int)
        squares = np.zeros(X.shape[1])
        overlaps = np.zeros((baseline.shape[1], X.shape[1]))
        for block in _blocks(rows):
            part = X[block].astype(float, copy=False)
            support += np.count_nonzero(part, axis=0)
            squares += np.einsum("ij,ij->j", part, part)
            overlaps += baseline[block].T @ part
        count = min(np.count_nonzero(support), MAX_COLUMNS)
        self.columns = np.sort(np.argsort(-support, kind="stable")[:count])
        inverse = np.linalg.pinv(baseline[rows].T @ baseline[rows], rtol=1e-12)
        self._explained = inverse @ overlaps[:, self.columns]
        # Over the rows that have it, or a rare element's features would be blown up.
        self.scale = (squares[self.columns] / support[self.columns]) ** (scaling / 2) + 1e-300
        self._offsets = least_squares(baseline[rows], y[rows])
        self._y = y - baseline @ self._offsets

    def matrix(self, rows: Rows) -> Floats:
        """(rows, columns), for any rows of X."""
        matrix = self._baseline[rows] @ -self._explained
        matrix += self._X[rows].take(self.columns, axis=1)
        matrix /= self.scale
        return matrix

    def target(self, rows: Rows) -> Floats:
        """(rows,): y, less the baseline's fit."""
        return self._y[rows]

    def unscaled(self, weights: Floats) -> tuple[Floats, Floats]:
        """The coefficients of the raw features, and those of the baseline."""
        coefficients = np.zeros(self._X.shape[1])
        coefficients[self.columns] = weights / self.scale
        return coefficients, self._offsets - self._explained @ coefficients[self.columns]


class NormalEquations:
    """XᵀX and Xᵀy over some rows. Where X is much the smaller, XᵀX is never formed.

    Attributes:
        size: The number of columns.
        is_formed: Whether `matrix` is XᵀX, and not X.
        right_side: Xᵀy.
    """

    def __init__(self, design: DesignMatrix, rows: Rows) -> None:
        self._design = design
        self._rows = rows
        self.size = len(design.columns)
        self.is_formed = 8 * len(rows) > self.size
        if self.is_formed:
            self.matrix = np.zeros((self.size, self.size))
            self.right_side = np.zeros(self.size)
            self._accumulate(rows, np.add)
        else:
            self.matrix = design.matrix(rows)
            self.right_side = design.target(rows) @ self.matrix

    def without(self, rows: Rows) -> "NormalEquations":
        if not self.is_formed:
            return NormalEquations(self._design, np.setdiff1d(self._rows, rows))
        other = copy.copy(self)
        other.matrix = self.matrix.copy()
        other.right_side = self.right_side.copy()
        other._accumulate(rows, np.subtract)
        return other

    def times(self, vector: Floats) -> Floats:
        return self.matrix @ vector if self.is_formed else (self.matrix @ vector) @ self.matrix

    def row(self, index: int) -> Floats:
        return self.matrix[index] if self.is_formed else self.matrix[:, index] @ self.matrix

    def diagonal(self) -> Floats:
        return self.matrix.diagonal() if self.is_formed else np.square(self.matrix).sum(axis=0)

    def _accumulate(self, rows: Rows, operation: np.ufunc) -> None:
        for block in _blocks(rows):
            part = self._design.matrix(block)
            operation(self.matrix, part.T @ part, out=self.matrix)
            operation(self.right_side, self._design.target(block) @ part, out=self.right_side)


def linear_gram(X: Floats, *, baseline: Floats, scaling: float) -> Floats:
    """The linear kernel between the rows of X, as a regression on all of them would scale it."""
    rows = np.arange(len(X))
    design = DesignMatrix(X, np.zeros(len(X)), baseline=baseline, rows=rows, scaling=scaling)
    matrix = design.matrix(rows)
    return matrix @ matrix.T


def _blocks(rows: Rows) -> list[Rows]:
    return np.array_split(rows, len(rows) // BLOCK_ROWS + 1)
