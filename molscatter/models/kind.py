"""The contract for a kind of model: how it predicts, and where the estimator that fits it is.

Predicting needs no scikit-learn, which takes a second to import. So a kind only names its
estimator, and computes its function from the arrays that the estimator learned.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from molscatter.features.descriptor import Descriptor
from molscatter.models.arrays import Floats, State
from molscatter.molecules.geometry import Structure

type Attributions = dict[str, dict[str, Floats]]
"""For `channel`, `scale` and `l`, each value's Σ input × gradient, (molecules,)."""


class Function(ABC):
    """What a regressor learned, without its baseline.

    Its inputs are those of the regressor: a list of molecules, or a (molecules, features) matrix.
    """

    @abstractmethod
    def of_molecules(self, molecules: Sequence[Structure]) -> Floats:
        """(molecules,)."""

    @abstractmethod
    def with_forces(self, molecules: Sequence[Structure]) -> tuple[Floats, list[Floats]]:
        """The same, and minus each one's gradient, (atoms, 3) per Å."""

    @abstractmethod
    def of_inputs(self, inputs: Any) -> Floats:
        """(molecules,)."""

    @abstractmethod
    def attributions(self, inputs: Any) -> Attributions:
        """Of the first molecules, if all would take long."""

    @property
    def has_charges(self) -> bool:
        return False

    def partial_charges(self, molecule: Structure) -> Floats:
        """(atoms,), in elementary charges, if it `has_charges`."""
        raise NotImplementedError

    @property
    def reads_invariants(self) -> bool:
        """Whether it is a function of the invariants that its start gives the atoms."""
        return False

    def of_invariants(
        self, molecules: Sequence[Structure], invariants: NDArray[np.floating]
    ) -> Floats:
        """`of_molecules`, if it `reads_invariants` and those are at hand."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Kind(ABC):
    """A kind of model, as `MODELS` holds it.

    Attributes:
        regressor: Its estimator, as `module:Class`.
        version: Of its architecture, which fixes the function and every constant in it. Raise it
            when saved arrays would mean something else, and convert the old ones in `upgraded`.
        earlier: The kind that reads older files, where they cannot be converted.
        is_network: Whether it can go on from another model's weights, and takes so long to fit
            that by default its own held-out molecules stand in for folds.
        takes_forces: Whether it can learn from forces.
        max_molecules: The most that it can be fitted to, if there is a limit.
        max_atoms: Likewise, for the atoms of all the molecules.
    """

    takes_features: ClassVar[bool]
    """Whether it is fitted to a matrix of features, which a store keeps, or to the molecules."""

    regressor: str
    version: int = 1
    earlier: "Kind | None" = None
    is_network: bool = False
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

    def of_version(self, version: int) -> "Kind":
        """This kind, or an `earlier` one."""
        return self.earlier.of_version(version) if self.earlier and version < self.version else self

    def regressor_class(self) -> Any:
        """The estimator. This imports scikit-learn."""
        return resolve_name(self.regressor)
