"""O₂, which every combustion needs. It is a triplet, though its SMILES draws a closed shell."""

from dataclasses import replace

import numpy as np

from molscatter.models.model import Answer
from molscatter.models.relaxing import Minimum
from molscatter.models.thermo.formation import Formation
from molscatter.models.thermo.species import Species
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.state import UNSTATED

TRIPLET = 3
BOND, WAVENUMBER = 1.2075, 1580.2  # Å and cm⁻¹, as measured
NOTE = "O2 is the triplet, with measured constants and no heat of formation by definition"


def is_oxygen(molecule: Molecule) -> bool:
    """Whether it is O₂, with no other state than its ground state asked for."""
    is_neutral_pair = molecule.numbers.tolist() == [8, 8] and not molecule.charge
    return is_neutral_pair and molecule.multiplicity in (UNSTATED, TRIPLET)


def in_ground_state(molecule: Molecule) -> Molecule:
    """O₂ as a triplet, and any other molecule as it is."""
    return replace(molecule, multiplicity=TRIPLET) if is_oxygen(molecule) else molecule


def standard_oxygen(formation: Formation) -> Species:
    """With the energy, on the model's scale, that makes its heat of formation zero."""
    molecule = Molecule(np.array([8, 8]), np.outer([0, BOND], [1, 0, 0]), multiplicity=TRIPLET)
    answer = Answer(value=0.0, half_width=0.0, novelty=0.0, atom_novelty=np.zeros(2))
    species = Species(Minimum(molecule, answer, "", ""), np.array([WAVENUMBER]))
    answer = replace(answer, value=-species.thermal().enthalpy - formation.offset(molecule))
    return replace(species, minimum=replace(species.minimum, answer=answer))
