"""What all regressors share: an unpenalised baseline, honest residuals, and a state of arrays."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from molscatter.features.descriptor import Descriptor
from molscatter.models.arrays import Floats, Forces, State
from molscatter.molecules.geometry import Structure


class Regressor(RegressorMixin, BaseEstimator, ABC):
    """y ≈ f(X) + baseline · weights, tuned on the training data alone."""

    name: ClassVar[str]
    algorithm_version: ClassVar[int] = 1
    """Raise it when fitting changes, so that stored runs go stale."""

    baseline_weights_: Floats
    residuals_: Floats

    @abstractmethod
    def _fit(
        self, X: Any, y: Floats, groups: NDArray[Any], baseline: Floats, forces: Any
    ) -> None: ...

    @abstractmethod
    def _checked(self, X: Any, y: Any) -> tuple[Any, Floats]: ...

    @abstractmethod
    def learned(self, X: Any) -> Floats:
        """f(X), the prediction without the baseline."""

    def encode_forces(
        self, descriptor: Descriptor, structures: Sequence[Structure], forces: Forces
    ) -> Any:
        """The forces on some molecules, in the form that `fit` takes."""
        return forces

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        baseline: Floats | None = None,
        forces: Any = None,
    ) -> Self:
        X, values = self._checked(X, y)
        labels = np.arange(len(values)) if groups is None else np.asarray(groups)
        if len(np.unique(labels)) < 2:
            raise ValueError("1 sample, or 1 group of samples, is too few to tune a regressor")
        self.suspects_, self.expected_ = np.empty(0, np.intp), np.empty(0)
        columns = np.ones((len(values), 1)) if baseline is None else baseline
        self._fit(X, values, labels, columns, forces)
        return self

    def predict(self, X: Any, baseline: Floats | None = None) -> Floats:
        check_is_fitted(self)
        weights = self.baseline_weights_
        return self.learned(X) + (weights.item() if baseline is None else baseline @ weights)

    def parameters(self) -> dict[str, Any]:
        """The settings that are the regressor's own, which JSON can hold."""
        return {name: value for name, value in self.get_params().items() if name != "readouts"}

    def state(self) -> State:
        """All that `fit` learned."""
        return {name: np.asarray(value) for name, value in vars(self).items() if name[-1] == "_"}


def seeded(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)
