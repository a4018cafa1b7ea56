"""The contract for a kind of model: how it predicts, and where the estimator that fits it is.

Predicting needs no scikit-learn, which takes a second to import. So a kind only names its
estimator, and computes its function from the arrays that the estimator learned.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar

from torch import Tensor

from molscatter.features.batch import Batch
from molscatter.features.descriptor import Descriptor, Labels
from molscatter.models.arrays import Floats, State


class Function(ABC):
    """What a regressor learned, without its baseline.

    Its inputs are those of the regressor: a list of molecules, or a (molecules, features) matrix.
    """

    @abstractmethod
    def __call__(self, batch: Batch) -> Tensor:
        """(molecules,), in float64, differentiable in the positions."""

    @abstractmethod
    def of_inputs(self, inputs: Any) -> Floats:
        """(molecules,)."""

    @abstractmethod
    def attributions(self, inputs: Any) -> tuple[Floats, Labels]:
        """Input × gradient, (molecules, columns), with each column's channel, scale and l."""


@dataclass(frozen=True, kw_only=True)
class Kind(ABC):
    """A kind of model, as `MODELS` holds it.

    Attributes:
        regressor: Its estimator, as `module:Class`.
        version: Of its architecture, which fixes the function and every constant in it. Raise it
            when saved arrays would mean something else, and convert the old ones in `upgraded`.
        takes_forces: Whether it can learn from forces.
        max_molecules: The most that it can be fitted to, if there is a limit.
        max_atoms: Likewise, for the atoms of all the molecules.
    """

    takes_features: ClassVar[bool]
    """Whether it is fitted to a matrix of features, which a store keeps, or to the molecules."""

    regressor: str
    version: int = 1
    takes_forces: bool = True
    max_molecules: int | None = None
    max_atoms: int | None = None

    @abstractmethod
    def function(
        self, descriptor: Descriptor, parameters: Mapping[str, Any], state: State
    ) -> Function:
        """The function of a fitted regressor. A parameter that is missing takes its default."""

    @property
    def limits(self) -> str:
        """Its limits, in words."""
        limits = {"molecules": self.max_molecules, "atoms": self.max_atoms}
        return " and ".join(f"{most} {what}" for what, most in limits.items() if most)

    def holds(self, molecules: int, atoms: int) -> bool:
        """Whether a training set of that size is within its limits."""
        too_many_molecules = self.max_molecules is not None and molecules > self.max_molecules
        too_many_atoms = self.max_atoms is not None and atoms > self.max_atoms
        return not (too_many_molecules or too_many_atoms)

    def upgraded(self, state: State, version: int) -> State:
        """Arrays that were saved by an earlier `version`, as the present one reads them."""
        return state

    def regressor_class(self) -> Any:
        """The estimator. This imports scikit-learn."""
        return resolve_name(self.regressor)
