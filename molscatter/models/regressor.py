"""What all regressors share: an unpenalised baseline, honest residuals, and a state of arrays."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

from molscatter.errors import MolscatterError
from molscatter.features.descriptor import Descriptor
from molscatter.models.arrays import Floats, Forces, Mask, Rows, State
from molscatter.molecules.geometry import Structure
from molscatter.scattering.precision import full_precision

type RandomState = int | np.random.RandomState | None


@dataclass(frozen=True, kw_only=True)
class Samples[Inputs, Derivatives]:
    """The arguments of `Regressor.fit`, checked."""

    inputs: Inputs
    values: Floats
    groups: NDArray[Any]
    baseline: Floats
    forces: Derivatives | None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What every fit finds, besides its own function. `Regressor` describes these."""

    baseline_weights: Floats
    residuals: Floats
    wrong: Mask
    force_mae: float | None = None


class Regressor[Inputs, Derivatives](RegressorMixin, BaseEstimator, ABC):
    """y ≈ f(X) + baseline · weights, tuned on the training data alone.

    Attributes:
        baseline_weights_: (columns,).
        residuals_: (samples,): prediction minus label, when the sample's group was held out. NaN
            for the suspects, and for a sample that was never held out.
        suspects_: The rows whose labels were judged wrong, and left out.
        expected_: What the fit predicts for those rows.
        force_mae_: The mean absolute error of held-out force components, if it measured one.
    """

    algorithm_version: ClassVar[int] = 2
    """Raise it when fitting changes, so that stored runs go stale."""

    baseline_weights_: Floats
    residuals_: Floats
    suspects_: Rows
    expected_: Floats
    force_mae_: float | None

    @abstractmethod
    def _validate_training(self, X: Any, y: Any) -> tuple[Inputs, Floats]: ...

    @abstractmethod
    def _validate_inputs(self, X: Any) -> Inputs: ...

    @abstractmethod
    def _default_baseline(self, inputs: Inputs) -> Floats: ...

    @abstractmethod
    def _fit(self, samples: Samples[Inputs, Derivatives]) -> Outcome: ...

    @abstractmethod
    def _function(self, inputs: Inputs, rows: Rows) -> Floats:
        """f of those rows."""

    @abstractmethod
    def encode_forces(
        self, descriptor: Descriptor, structures: Sequence[Structure], forces: Forces
    ) -> Derivatives:
        """The forces on some molecules, in the form that `fit` takes."""

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        baseline: ArrayLike | None = None,
        forces: Derivatives | None = None,
    ) -> Self:
        """Tune the regressor, and fit it to every label that is not clearly wrong.

        Args:
            X: A list of `ase.Atoms` for `Kernel` and `Neural`, and otherwise (samples, features).
            y: (samples,), in any unit.
            groups: (samples,). Those that share a value are held out together.
            baseline: (samples, columns), fitted without a penalty. By default, the count of each
                element for a list of molecules, and an intercept for a matrix.
            forces: For molecules, minus the gradient of each label, (atoms, 3) per Å, or None. For
                a matrix, what `encode_forces` makes of those.
        """
        inputs, values = self._validate_training(X, y)
        groups = np.arange(len(values)) if groups is None else np.asarray(groups)
        self._baseline_given = baseline is not None
        columns = self._baseline(inputs, baseline)
        check_consistent_length(values, groups, columns)
        if len(np.unique(groups)) < 2:
            raise MolscatterError("1 sample, or 1 group of samples, is too few to tune a regressor")
        samples = Samples(
            inputs=inputs, values=values, groups=groups, baseline=columns, forces=forces
        )
        with full_precision():
            outcome = self._fit(samples)
        self.baseline_weights_ = outcome.baseline_weights
        self.residuals_ = np.where(outcome.wrong, np.nan, outcome.residuals)
        self.force_mae_ = outcome.force_mae
        self.suspects_ = np.flatnonzero(outcome.wrong)
        self.expected_ = columns[self.suspects_] @ self.baseline_weights_
        if len(self.suspects_):
            self.expected_ += self._function(inputs, self.suspects_)
        return self

    def predict(self, X: Any, baseline: ArrayLike | None = None) -> Floats:
        """(samples,), in the unit of the labels. It needs a `baseline` if `fit` was given one."""
        check_is_fitted(self, "baseline_weights_")
        if baseline is None and self._baseline_given:
            raise MolscatterError("the regressor was fitted with a baseline, so predict needs one")
        inputs = self._validate_inputs(X)
        offsets = self._baseline(inputs, baseline) @ self.baseline_weights_
        check_consistent_length(inputs, offsets)
        return self._function(inputs, np.arange(len(offsets))) + offsets

    def parameters(self) -> dict[str, Any]:
        """The settings that are the regressor's own, and not its descriptor's."""
        return {name: value for name, value in self.get_params(False).items() if name != "readouts"}

    def state(self) -> State:
        """The fitted arrays that predictions need."""
        about_the_samples = ("residuals_", "suspects_", "expected_", "force_mae_")
        return {
            name: np.asarray(value)
            for name, value in vars(self).items()
            if name.endswith("_")
            and name not in about_the_samples
            and isinstance(value, np.ndarray | int | float)
        }

    def _baseline(self, inputs: Inputs, given: ArrayLike | None) -> Floats:
        if given is None:
            return self._default_baseline(inputs)
        return check_array(given, dtype=np.float64, input_name="baseline")


def seed_of(random_state: RandomState) -> int:
    """A seed for one fit, from any `random_state` that scikit-learn allows."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
