"""The values that a calculation gives, and the free atoms that they are counted from."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from ase.data import atomic_numbers, chemical_symbols

from molscatter.chem.dft.method import Method
from molscatter.chem.dft.pool import Outcome, Pool
from molscatter.density import FreeAtoms
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import ENERGY_UNIT, FORCES, Quantity

if TYPE_CHECKING:
    from molscatter.chem.dft.calculation import Result

_ENERGY = Quantity(ENERGY_UNIT, is_energy=True, forces=FORCES)
QUANTITIES = {
    "atomization_energy": _ENERGY,
    "total_energy": _ENERGY,
    "homo": Quantity("eV"),
    "lumo": Quantity("eV"),
    "gap": Quantity("eV"),
    "dipole_moment": Quantity("debye"),
    "dft_seconds": Quantity("s"),
}

References = Mapping[str, Mapping[str, Any]]
"""By symbol, the fields of a `FreeAtom`."""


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


def free_densities(atoms: References) -> FreeAtoms:
    return {atomic_numbers[s]: atom["density"] for s, atom in atoms.items() if "density" in atom}


def compute_free_atoms(elements: Iterable[int], method: Method, pool: Pool) -> Iterator[Outcome]:
    """Each result is an entry of `References`."""
    from molscatter.chem.dft import calculation, planning  # PySCF is slow to import

    atoms = [Molecule(np.array([z]), np.zeros(3)) for z in sorted(elements, reverse=True)]
    for done in pool.run(
        planning.plan(calculation.free_atom, a, method, pool.memory) for a in atoms
    ):
        yield replace(done, result=done.result and asdict(done.result))
