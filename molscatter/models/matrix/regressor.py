"""Regressors on a matrix with one row of features for each sample."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from sklearn.utils.validation import validate_data

from molscatter.features.descriptor import Descriptor
from molscatter.features.engine import compute_features
from molscatter.models.arrays import Floats, Forces, Rows
from molscatter.models.matrix.kinds import MatrixKind
from molscatter.models.regressor import Outcome, Regressor, Samples
from molscatter.models.solvers.finite_differences import CentralDifferences
from molscatter.models.solvers.outliers import Outliers, find_outliers
from molscatter.models.solvers.threads import reproducible_threads
from molscatter.molecules.geometry import Structure


class FeatureDifferences(NamedTuple):
    """f(forward) − f(backward) = values: `CentralDifferences`, as rows of features."""

    forward: Floats
    backward: Floats
    values: Floats
    rows: Rows


type Table = Samples[Floats, FeatureDifferences]


class MatrixRegressor(Regressor[Floats, FeatureDifferences]):
    """X is (samples, features)."""

    kind: ClassVar[MatrixKind]

    drop_outliers: bool

    @abstractmethod
    def _gram(self, samples: Table, rows: Rows) -> Floats:
        """A kernel matrix of those rows that resembles the regressor, to find wrong labels with."""

    @abstractmethod
    def _fit_without(self, samples: Table, outliers: Outliers) -> Outcome: ...

    def encode_forces(
        self, descriptor: Descriptor, structures: Sequence[Structure], forces: Forces
    ) -> FeatureDifferences:
        differences = CentralDifferences.of(structures, forces)
        return FeatureDifferences(
            forward=compute_features(descriptor, differences.forward),
            backward=compute_features(descriptor, differences.backward),
            values=differences.values,
            rows=differences.rows,
        )

    def _fit(self, samples: Table) -> Outcome:
        outliers = Outliers(np.zeros(len(samples.values)))
        if self.drop_outliers:
            with reproducible_threads(torch.device("cpu")) as threads:
                outliers = find_outliers(
                    lambda rows: self._gram(samples, rows),
                    values=samples.values,
                    baseline=samples.baseline,
                    threads=threads,
                )
        return self._fit_without(samples, outliers)

    def _validate_training(self, X: Any, y: Any) -> tuple[Floats, Floats]:
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32], y_numeric=True)
        return X, y.astype(float)

    def _validate_inputs(self, X: Any) -> Floats:
        return validate_data(self, X, reset=False, dtype=float)

    def _default_baseline(self, inputs: Floats) -> Floats:
        return np.ones((len(inputs), 1))

    def _function(self, inputs: Floats, rows: Rows) -> Floats:
        features = torch.from_numpy(inputs[rows].astype(float, copy=False))
        return self.kind.formula(vars(self), features).numpy()
