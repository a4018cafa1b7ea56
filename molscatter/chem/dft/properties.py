"""The values that a calculation gives, and the free atoms that they are counted from."""

from typing import TYPE_CHECKING

import numpy as np
from ase.data import chemical_symbols

from molscatter.chem.methods.computing import References, free_densities
from molscatter.molecules.molecule import Molecule

if TYPE_CHECKING:
    from molscatter.chem.dft.calculation import Result

__all__ = ["free_densities", "values_of"]


def values_of(molecule: Molecule, result: "Result", atoms: References) -> dict[str, float]:
    apart = sum(atoms[chemical_symbols[number]]["energy"] for number in molecule.numbers)
    return {
        "atomization_energy": result.total_energy - apart,
        "total_energy": result.total_energy,
        "homo": result.homo,
        "lumo": result.lumo,
        "gap": result.lumo - result.homo,
        "dipole_moment": float(np.linalg.norm(result.dipole)),
        "dft_multiplicity": result.multiplicity,
        "spin_squared": result.spin_squared,
        "dft_seconds": result.seconds,
    }
