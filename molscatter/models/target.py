"""The property that a model predicts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from molscatter.chem.methods.spin import atomic_multiplicity
from molscatter.models.arrays import Floats, least_squares
from molscatter.models.composition import Composition
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.property_name import PropertyName
from molscatter.molecules.quantity import ATOMIZATION_ENERGY, ENERGY_UNIT
from molscatter.molecules.state import UNSTATED

_ORBITAL_WORDS = ("gap", "homo", "lumo", "ioniz", "ionis", "affinity", "excit")
_DIPOLE_NAMES = ("dipole_moment", "dipole")
CLEARLY_BETTER = 0.9  # one baseline's spread over the other's; nearer 1, the data do not tell


@dataclass(frozen=True)
class Target:
    """What is predicted.

    Attributes:
        name: The property's name, perhaps with `@source`.
        unit: Of the predictions; empty where nobody stated it.
        extensive: Whether it adds up over atoms. If not, it is learned as a mean over atoms.
        may_be_energy: False where its import settled that it is no molecule's energy, though in
            kcal/mol: a solvation energy, or an atomization energy of the opposite sign.
    """

    name: str
    unit: str
    extensive: bool
    may_be_energy: bool = True

    @property
    def is_energy(self) -> bool:
        return self.may_be_energy and self.extensive and self.unit == ENERGY_UNIT

    @property
    def is_atomization(self) -> bool:
        return PropertyName.parse(self.name).column == ATOMIZATION_ENERGY

    def is_dipole(self, labels: Floats) -> bool:
        """Whether its name says that it is the length of a dipole, and no label is negative."""
        is_named = PropertyName.parse(self.name).column.lower() in _DIPOLE_NAMES
        return is_named and bool(labels.min() >= 0)

    def scales(self, molecules: Sequence[Molecule]) -> Floats:
        """(molecules,): the regressor learns the property times these."""
        if self.extensive:
            return np.ones(len(molecules))
        return np.array([len(molecule.numbers) for molecule in molecules], float)

    def is_zero_for(self, molecule: Molecule) -> bool:
        """Whether the molecule is a free atom, which atomization energies are counted from."""
        if len(molecule.numbers) > 1 or molecule.charge:
            return False
        ground_state = atomic_multiplicity(molecule.numbers.item())
        return self.is_atomization and molecule.multiplicity in (UNSTATED, ground_state)


def is_extensive(
    name: str, molecules: Sequence[Molecule], values: Floats, *, otherwise: bool = False
) -> bool:
    """Whether a property adds up over atoms: by its name, or by which baseline fits it better.

    `otherwise` is the answer where neither tells, as for geometries of one molecule.
    """
    if any(word in name.lower() for word in _ORBITAL_WORDS):
        return False
    counts = Composition.of(molecules).columns(molecules)
    sizes = np.array([[len(molecule.numbers)] for molecule in molecules])
    summed = _unexplained(counts, values)
    averaged = _unexplained(counts / sizes, values)
    if summed < CLEARLY_BETTER * averaged:
        return True
    if averaged < CLEARLY_BETTER * summed:
        return False
    return otherwise


def _unexplained(columns: Floats, values: Floats) -> float:
    spread = np.std(columns @ least_squares(columns, values) - values)
    return float(spread + 1e-9 * np.abs(values).max())  # two exact fits differ only in round-off
