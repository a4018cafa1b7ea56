"""What a label method provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from molscatter.chem.methods.spin import impossible_state
from molscatter.density import Density, FreeAtoms
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import ATOMIZATION_ENERGY, ENERGY_UNIT, FORCES, Quantity
from molscatter.settings import Settings

TOTAL_ENERGY = "total_energy"
ENERGIES = dict.fromkeys(
    (ATOMIZATION_ENERGY, TOTAL_ENERGY), Quantity(ENERGY_UNIT, is_energy=True, forces=FORCES)
)
ELECTRONIC = dict.fromkeys(("homo", "lumo", "gap"), Quantity("eV")) | {
    "dipole_moment": Quantity("debye")
}

type FreeAtom = Mapping[str, Any]
"""What a store keeps of a neutral atom, as JSON: its `energy` in kcal/mol, and perhaps its
`multiplicity` and its `density`, a row of `Density.free`."""

FINE_FIT = "fine_fit"
"""A key of a `FreeAtom`. Earlier stores and models lack it, and keep to the fit that they know."""

type Surface = Callable[[NDArray[np.float64]], tuple[float, NDArray[np.float64]]]
"""From positions (atoms, 3) in Å, the energy in kcal/mol and the forces in kcal/mol/Å."""


@dataclass(frozen=True)
class Request:
    """What is asked of one calculation besides its values.

    Attributes:
        forces: Whether the forces are wanted.
        free_densities: The method's free atoms by atomic number, if the density is wanted.
        memory: The bytes that it may use.
        coarse_fit: Whether the density must keep to the terms of earlier releases.
    """

    forces: bool = False
    free_densities: FreeAtoms | None = None
    memory: float = 0
    coarse_fit: bool = False


@dataclass(frozen=True)
class Computed:
    """One molecule's label.

    Attributes:
        values: By property, in the units of `LabelMethod.quantities`.
        forces: (atoms, 3), kcal/mol/Å, if they were asked for.
        density: The electron density, if it was asked for.
    """

    values: Mapping[str, float]
    forces: NDArray[np.float64] | None = None
    density: Density | None = None


@dataclass(frozen=True)
class LabelMethod(Settings, ABC):
    """A way to compute a molecule's energy. Its fields make its `key`, which its labels keep.

    A method sets `kind` and defines `__str__` and `compute`; the rest has defaults. Importing its
    module must be quick, so a heavy library is imported by the functions that use it.
    """

    has_forces: ClassVar[bool] = True
    has_density: ClassVar[bool] = False
    in_process: ClassVar[bool] = False
    """Whether `compute_labels` calls it directly, since a worker would take longer to start."""
    in_workers: ClassVar[bool] = True
    """Whether it can be sent to a worker process."""

    @classmethod
    def from_name(cls, name: str) -> Self:
        """The inverse of `str`."""
        return cls()

    @abstractmethod
    def __str__(self) -> str:
        """Its name, which is also that of its source in a store."""

    @property
    def quantities(self) -> Mapping[str, Quantity]:
        """The properties in its labels. With `atomization_energy` it needs free atoms."""
        return ENERGIES

    @abstractmethod
    def compute(self, molecule: Molecule, request: Request) -> Computed:
        """The label of a molecule that fits, less the atomization energy, which the caller adds.

        Raises:
            MolscatterError: Rather than return a result that has not converged.
        """

    def free_atom(self, atom: Molecule, memory: float) -> FreeAtom:
        """The reference for a neutral atom, whose spin is unstated."""
        return {"energy": self.compute(atom, Request(memory=memory)).values[TOTAL_ENERGY]}

    def check(self) -> None:
        """Raises `MolscatterError` if it cannot run, or would not be what its name says."""

    def unfitness(self, molecule: Molecule) -> str | None:
        """Why it cannot treat the molecule, or None if it can. No calculation is made."""
        return impossible_state(molecule)

    def versions(self) -> dict[str, str]:
        """Of the libraries that do the work, by name, for the store's record."""
        return {}

    def seconds(self, molecule: Molecule) -> float:
        """A rough time on one core. Long jobs start first, and short ones travel in batches."""
        return 1.0

    def memory(self, molecule: Molecule, budget: float) -> float:
        """The bytes to set aside for the molecule, where all workers together have `budget`."""
        return 0

    def surface(self, molecule: Molecule, memory: float) -> Surface:
        """Its energy as the atoms move, for relaxation."""

        def at(positions: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            moved = replace(molecule, positions=positions)
            computed = self.compute(moved, Request(forces=True, memory=memory))
            assert computed.forces is not None
            return computed.values[TOTAL_ENERGY], computed.forces

        return at
