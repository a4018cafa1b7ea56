"""A feature matrix made ready for least squares."""

import copy

import numpy as np

from molscatter.models.arrays import Floats, Rows, least_squares

MAX_COLUMNS = 8000  # those that the most samples have; their Gram matrix takes 0.5 GB


class Design:
    """Some rows of a feature matrix, with the baseline projected out and the columns scaled.

    The rows are read in blocks, so that a large float32 matrix is never copied whole.
    """

    def __init__(self, X: Floats, y: Floats, baseline: Floats, rows: Rows, scaling: float) -> None:
        self._X, self._baseline, self.rows = X, baseline, rows
        support = sum(np.count_nonzero(X[block], axis=0) for block in _blocks(rows))
        self.columns = np.argsort(-support, kind="stable")[
            : min(np.count_nonzero(support), MAX_COLUMNS)
        ]
        inverse = np.linalg.pinv(baseline[rows].T @ baseline[rows], rtol=1e-12)
        squares, overlaps = np.zeros(len(self.columns)), np.zeros(())
        for block in _blocks(rows):
            part = self._raw(block)
            squares, overlaps = (
                squares + np.square(part).sum(0),
                overlaps + baseline[block].T @ part,
            )
        self._explained = inverse @ overlaps
        # Over the rows that have it, or a rare element's features would be blown up.
        self.scale = (squares / np.asarray(support)[self.columns]) ** (scaling / 2) + 1e-300
        self._offsets = least_squares(baseline[rows], y[rows])
        self._y = y - baseline @ self._offsets

    def matrix(self, rows: Rows) -> Floats:
        return (self._raw(rows) - self._baseline[rows] @ self._explained) / self.scale

    def target(self, rows: Rows) -> Floats:
        return self._y[rows]

    def unscaled(self, weights: Floats) -> tuple[Floats, Floats]:
        """The coefficients of the raw features, and those of the baseline."""
        coefficients = np.zeros(self._X.shape[1])
        coefficients[self.columns] = weights / self.scale
        return coefficients, self._offsets - self._explained @ coefficients[self.columns]

    def _raw(self, rows: Rows) -> Floats:
        return self._X[np.ix_(rows, self.columns)].astype(float)


class NormalEquations:
    """XᵀX and Xᵀy. Where X is much the smaller, XᵀX is never formed."""

    def __init__(self, design: Design, rows: Rows) -> None:
        self._design, self._rows, self.size = design, rows, len(design.columns)
        self.dense = 8 * len(rows) > self.size
        if self.dense:
            self.matrix, self.moments = np.zeros((self.size, self.size)), np.zeros(self.size)
            self._add(rows, np.add)
        else:
            self.matrix = design.matrix(rows)
            self.moments = design.target(rows) @ self.matrix

    def without(self, rows: Rows) -> "NormalEquations":
        if not self.dense:
            return NormalEquations(self._design, np.setdiff1d(self._rows, rows))
        other = copy.copy(self)
        other.matrix, other.moments = self.matrix.copy(), self.moments.copy()
        other._add(rows, np.subtract)
        return other

    def times(self, vector: Floats) -> Floats:
        return self.matrix @ vector if self.dense else (self.matrix @ vector) @ self.matrix

    def row(self, index: int) -> Floats:
        return self.matrix[index] if self.dense else self.matrix[:, index] @ self.matrix

    def diagonal(self) -> Floats:
        return self.matrix.diagonal() if self.dense else np.square(self.matrix).sum(axis=0)

    def _add(self, rows: Rows, operation: np.ufunc) -> None:
        for block in _blocks(rows):
            part = self._design.matrix(block)
            operation(self.matrix, part.T @ part, out=self.matrix)
            operation(self.moments, self._design.target(block) @ part, out=self.moments)


def _blocks(rows: Rows) -> list[Rows]:
    return np.array_split(rows, len(rows) // 3000 + 1)
