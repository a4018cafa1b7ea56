"""Tells force-field geometries from the training set's, given examples of both.

An MMFF94 minimum differs from a DFT minimum by about 0.01 Å in each bond. No atom is then novel,
and yet a model of DFT minima is ten times worse on it. A classifier finds the small, consistent
differences, and the evidence of all the atoms is pooled.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from molscatter.models.arrays import Floats
from molscatter.models.uncertainty.environments import Environments
from molscatter.models.uncertainty.variance import fourier_features
from molscatter.molecules.bonds import graph_keys
from molscatter.molecules.geometry import Structure

# Chosen on a training file of QM9 against its MMFF94 minima.
MAX_MOLECULES, MAX_ATOMS, MIN_ATOMS = 2000, 3000, 30  # the atoms are of one type, on each side
PENALTY, NEWTON_STEPS, FOLDS = 2.5e-4, 6, 3
QUANTILE, LEAST_LIMIT = 0.995, 0.15


@dataclass(frozen=True)
class Contrast:
    """A logistic regression for each type of atom, on random Fourier features.

    Attributes:
        frequencies: (invariants + 1, features).
        weights: (types, features), in the row of each type's number. Zeros cast no vote.
        limit: The mean vote, from -1 to 1, that held-out training molecules stay under.
    """

    frequencies: NDArray[np.float32]
    weights: NDArray[np.float32]
    limit: float

    @classmethod
    def fit(
        cls,
        *,
        own: Sequence[Structure],
        built: Sequence[Structure],
        frequencies: NDArray[np.float32],
    ) -> "Contrast":
        sides = [_sample(own), _sample(built)]
        own_atoms, own_folds = sides[0]
        weights = np.zeros((FOLDS, own_atoms.types.max() + 1, frequencies.shape[1]), np.float32)
        for type_ in np.unique(own_atoms.types):
            for fold in range(FOLDS):
                features = []
                for atoms, folds in sides:
                    usable = (atoms.types == type_) & np.repeat(folds != fold, atoms.sizes)
                    rows = np.flatnonzero(usable)[:MAX_ATOMS]
                    features.append(fourier_features(atoms, frequencies, rows))
                if min(map(len, features)) >= MIN_ATOMS:
                    weights[fold, type_] = _logistic(negatives=features[0], positives=features[1])

        held_out = [
            cls(frequencies, weights[fold], limit=1.0)(own_atoms)[own_folds == fold]
            for fold in range(FOLDS)
        ]
        limit = max(float(np.quantile(np.concatenate(held_out), QUANTILE)), LEAST_LIMIT)
        return cls(frequencies=frequencies, weights=weights.mean(axis=0), limit=limit)

    def __call__(self, atoms: Environments) -> Floats:
        """(molecules,). Above 1, a geometry looks like a force field's."""
        votes = np.zeros(len(atoms.types))
        rows = np.flatnonzero(atoms.types < len(self.weights))
        features = fourier_features(atoms, self.frequencies, rows)
        odds = np.einsum("af,af->a", features, self.weights[atoms.types[rows]], dtype=np.float64)
        votes[rows] = np.tanh(odds / 2)
        return np.add.reduceat(votes, atoms.starts) / atoms.sizes / self.limit


def _sample(structures: Sequence[Structure]) -> tuple[Environments, NDArray[np.int64]]:
    """With each molecule's fold, which is that of its twin on the other side."""
    rows = np.random.default_rng(0).permutation(len(structures))[:MAX_MOLECULES]
    sample = [structures[row] for row in rows]
    atoms = Environments.joined(list(Environments.in_batches(sample)))
    return atoms, np.array(graph_keys(sample), np.int64) % FOLDS


def _logistic(*, negatives: NDArray[np.float32], positives: NDArray[np.float32]) -> Floats:
    """A fixed number of Newton steps, so that the result does not hang on a stopping rule."""
    from scipy.special import expit  # slow to import, and predictions do without it

    features = np.vstack([negatives, positives], dtype=np.float64)
    labels = np.repeat([0.0, 1.0], [len(negatives), len(positives)])
    weights = np.zeros(features.shape[1])
    for _ in range(NEWTON_STEPS):
        chances = expit(features @ weights)
        scaled = features * np.sqrt(chances * (1 - chances))[:, None]
        hessian = scaled.T @ scaled + PENALTY * np.eye(len(weights))
        weights += np.linalg.solve(hessian, features.T @ (labels - chances) - PENALTY * weights)
    return weights
