"""Classification by the nearest affine space, which needs few examples."""

from numbers import Integral
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import eigh
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_scalar, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

FOLDS = 10
ENOUGH_HELD_OUT = 5000  # they measure an error rate of 1% to 0.14%, so more folds would add little
SOFTNESS = 0.05  # a choice: a row whose two best distances differ by 5% is a close call
ROUND_OFF = 1e-12  # variances below this fraction of a class's largest are no directions


class AffineSpace(NamedTuple):
    """A class's model."""

    centre: NDArray
    """(features,)."""
    directions: NDArray
    """(dimension, features), orthonormal, by falling variance."""

    @classmethod
    def through(cls, rows: NDArray, dimension: int) -> "AffineSpace":
        """The space of at most that dimension that lies nearest to the rows."""
        centre = rows.mean(axis=0, dtype=np.float64)
        centred = rows - centre
        size = min(centred.shape)
        kept = min(dimension, size)
        if kept == 0:
            return cls(centre, centred[:0])
        few_rows = len(centred) == size
        gram = centred @ centred.T if few_rows else centred.T @ centred
        variances, vectors = eigh(gram, subset_by_index=(size - kept, size - 1))
        spanned = np.flatnonzero(variances > ROUND_OFF * max(variances[-1], 0))[::-1]
        directions = vectors[:, spanned].T
        if few_rows:
            directions = directions @ centred / np.sqrt(variances[spanned, None])
        return cls(centre, np.ascontiguousarray(directions))

    def distances(self, rows: NDArray, dimension: int) -> NDArray:
        """(rows, dimension + 1): to the spaces that the first 0, 1, ... directions span."""
        centred = rows - self.centre
        explained = np.zeros((len(rows), dimension + 1))
        explained[:, 1 : len(self.directions) + 1] = (centred @ self.directions.T) ** 2
        squares = np.einsum("ij,ij->i", centred, centred)[:, None] - explained.cumsum(axis=1)
        return np.sqrt(squares.clip(min=0))


class AffineClassifier(ClassifierMixin, BaseEstimator):
    """Assigns a row to the class whose affine space is nearest (Bruna and Mallat 2013).

    Class k has the space μₖ + Vₖ, where μₖ is its mean and Vₖ is spanned by its first d principal
    directions. A row x goes to the k with the least ‖(1 − P_Vₖ)(x − μₖ)‖. Scattering makes small
    deformations linear, so the projection removes those that the class has shown.

    Distances depend on the features' scales: take logarithms, or normalize each path, first.

    Args:
        dimension: d. By default it is chosen by cross-validation on the training rows.
        max_dimension: The largest d that is tried.

    Attributes:
        classes_: The labels, sorted.
        dimension_: The d in use. A class whose rows span less keeps all that they span.
        spaces_: For each class, its `centre` (features,) and `directions` (d, features).
    """

    def __init__(self, dimension: int | None = None, *, max_dimension: int = 250) -> None:
        self.dimension = dimension
        self.max_dimension = max_dimension

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Finds each class's space.

        Args:
            X: (rows, features).
            y: Each row's class.
            groups: For each row, the example that it is a copy of, if the rows include dilated
                or otherwise changed copies. Cross-validation holds a group out whole.
        """
        check_scalar(self.max_dimension, "max_dimension", Integral, min_val=0)
        rows, names = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(names)
        self.classes_, labels = np.unique(names, return_inverse=True)
        if self.dimension is None:
            examples = np.arange(len(rows)) if groups is None else column_or_1d(groups)
            check_consistent_length(rows, examples)
            self.dimension_ = self._best_dimension(rows, labels, _folds(labels, examples))
        else:
            # A space as large as the features' own would hold every row.
            self.dimension_ = check_scalar(
                self.dimension, "dimension", Integral, min_val=0, max_val=rows.shape[1] - 1
            )
        self.spaces_ = [
            AffineSpace.through(rows[labels == k], self.dimension_)
            for k in range(len(self.classes_))
        ]
        return self

    def distances(self, X: ArrayLike) -> NDArray:
        """From each row to each class's space, (rows, classes)."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        columns = [space.distances(rows, len(space.directions))[:, -1] for space in self.spaces_]
        return np.stack(columns, axis=1)

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Minus the distances. For two classes it is (rows,): how much nearer the second is."""
        distances = self.distances(X)
        if len(self.classes_) == 2:
            return distances[:, 0] - distances[:, 1]
        return -distances

    def predict(self, X: ArrayLike) -> NDArray:
        """Each row's nearest class."""
        nearest = self.distances(X).argmin(axis=1)
        return self.classes_[nearest]

    def _best_dimension(self, rows: NDArray, labels: NDArray, folds: NDArray) -> int:
        """Counts errors softly, since a few held-out rows leave many dimensions tied."""
        sizes = np.bincount(labels)
        largest = min(self.max_dimension, rows.shape[1] - 1, int(sizes.max()) - 1)
        errors = np.zeros(largest + 1)
        tested = 0
        for fold in range(folds.max() + 1):
            held = folds == fold
            held_rows = rows[held]
            own = np.zeros((len(held_rows), largest + 1))
            rival = np.full_like(own, np.finfo(np.float32).max)
            for k in range(len(sizes)):
                space = AffineSpace.through(rows[~held & (labels == k)], largest)
                distances = space.distances(held_rows, largest)
                members = labels[held] == k
                own[members] = distances[members]
                rival[~members] = np.minimum(rival, distances)[~members]
            margins = (own - rival) / (own + rival + np.finfo(float).tiny)
            errors += np.tanh(margins / SOFTNESS).sum(axis=0)
            tested += len(held_rows)
            if tested >= ENOUGH_HELD_OUT:
                break
        best = int(errors.argmin())
        # Where the folds used every direction that they had, so does the final fit.
        return largest if errors[best] == errors[-1] and tested else best


def _folds(labels: NDArray, examples: NDArray) -> NDArray:
    """Deals each class's examples out in turn. A class's only example is in no fold, −1."""
    folds = np.full(len(labels), -1)
    for k in np.unique(labels):
        members = labels == k
        distinct, ranks = np.unique(examples[members], return_inverse=True)
        if len(distinct) > 1:
            folds[members] = ranks % FOLDS
    return folds
