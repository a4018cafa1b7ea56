"""A molecule's variance under a Gaussian process whose kernel sums over pairs of atoms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from molscatter.models.arrays import Floats, Rows
from molscatter.models.uncertainty.environments import Environments

# Chosen with the weights of the invariants, by the pinball loss of the intervals.
MAX_FEATURES = 512
LENGTH_SCALE = 3.0
NOISE = 1e-3


@dataclass(frozen=True)
class Variance:
    """Random Fourier features stand in for the kernel, so the cost ignores the training set's size.

    The variance does not involve the labels, and so serves any regressor. It grows with each atom
    that training leaves uncertain, and so with a molecule's size too.

    Attributes:
        frequencies: (invariants + 1, features). The last row multiplies the atom's type.
        whitening: (features, features). A variance is the squared norm of features times this.
    """

    frequencies: NDArray[np.float32]
    whitening: NDArray[np.float32]

    @classmethod
    def fit(
        cls, batches: Sequence[Environments], groups: NDArray[Any]
    ) -> tuple["Variance", Floats]:
        """Also returns each molecule's variance with its group held out, (molecules,)."""
        random, count = np.random.default_rng(0), min(MAX_FEATURES, max(2 * len(groups), 64))
        smooth = random.normal(size=(batches[0].invariants.shape[1], count)) / LENGTH_SCALE
        # Uniform frequencies of a whole number make different types uncorrelated.
        frequencies = np.vstack([smooth, random.uniform(-np.pi, np.pi, count)]).astype(np.float32)
        features = np.concatenate([_features(b, frequencies.astype(np.float64)) for b in batches])

        factor = np.linalg.cholesky(features.T @ features + NOISE * np.eye(count), upper=True)
        whitening = solve_triangular(factor, np.eye(count))
        variances, order = np.empty(len(groups)), np.argsort(groups, kind="stable")
        whitened = features @ whitening
        for rows in np.split(order, np.unique(groups[order], return_index=True)[1][1:]):
            variances[rows] = _held_out(whitened[rows])
        return cls(frequencies=frequencies, whitening=whitening.astype(np.float32)), variances

    def __call__(self, atoms: Environments) -> Floats:
        """(molecules,)."""
        frequencies, whitening = self._in_double
        return np.square(_features(atoms, frequencies) @ whitening).sum(axis=1)

    @cached_property
    def _in_double(self) -> tuple[Floats, Floats]:
        """In single precision, the round-off would depend on the batch."""
        return self.frequencies.astype(np.float64), self.whitening.astype(np.float64)


def fourier_features(
    atoms: Environments, frequencies: NDArray[np.floating], rows: Rows | slice = slice(None)
) -> NDArray[np.float32]:
    """(rows, features), each from -1 to 1."""
    points = np.column_stack([atoms.invariants[rows], atoms.types[rows]])
    return np.cos(points @ frequencies, dtype=np.float32)  # many times quicker than in double


def _features(atoms: Environments, frequencies: Floats) -> Floats:
    """(molecules, features), summed over each molecule's atoms."""
    cosines = fourier_features(atoms, frequencies)
    sums = [part.sum(axis=0) for part in np.split(cosines, atoms.starts[1:])]
    return np.array(sums, np.float64) * np.sqrt(2 / frequencies.shape[1])


def _held_out(whitened: Floats) -> Floats:
    """The variances that these rows would have if they had not been part of the training set."""
    rows, features = whitened.shape
    if rows <= features:  # Woodbury's identity gives two forms; this takes the smaller matrix
        covariance = whitened @ whitened.T
        return np.einsum("rr->r", np.linalg.solve(np.eye(rows) - covariance, covariance))
    solved = np.linalg.solve(np.eye(features) - whitened.T @ whitened, whitened.T)
    return np.einsum("rf,fr->r", whitened, solved)
