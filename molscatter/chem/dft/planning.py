"""What is known before any SCF: whether a molecule fits the basis, and what its job will take."""

import numpy as np
from pyscf.dft import libxc

from molscatter.chem.dft.basis import element_basis, function_counts
from molscatter.chem.dft.theory import LevelOfTheory
from molscatter.chem.methods.spin import impossible_state, unpaired_electrons
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule

MAX_FUNCTIONS = 2000  # the fitted integrals of so many fill 160 GB of scratch space
LEAST_MEMORY = 0.3e9  # bytes, for the interpreter and PySCF
NEARBY_FUNCTIONS = 400  # about as many as reach one grid point
POINTS_PER_ATOM = 5000  # of the search grid, with room to spare
# These only order and batch the jobs, so they need not be accurate.
LEAST_SECONDS = 0.2
SECONDS_PER_WORK = 1e-5  # for each atom and pair of basis functions
OPEN_SHELL_COST = 4  # two spins, and a stability analysis


def unfitness(molecule: Molecule, theory: LevelOfTheory) -> str | None:
    """Why the method cannot treat the molecule, or None if it can."""
    try:
        functions = size(molecule, theory)[0]
    except MolscatterError as error:
        return str(error)
    if functions > MAX_FUNCTIONS:
        return f"it has {functions} basis functions; the limit is {MAX_FUNCTIONS}"
    charge = molecule.charge
    core = sum(element_basis(theory.basis, z).core_electrons for z in molecule.numbers.tolist())
    cause = impossible_state(molecule, core)
    if cause:
        return cause
    electrons = int(molecule.numbers.sum()) - core - charge
    unpaired = unpaired_electrons(molecule, core)
    if (electrons + unpaired) // 2 > functions:
        return (
            f"charge {charge} and multiplicity {unpaired + 1} need more orbitals than the "
            f"{functions} of basis {theory.basis!r}"
        )
    return None


def size(molecule: Molecule, theory: LevelOfTheory) -> tuple[int, int]:
    """Its orbital and auxiliary functions."""
    counts = [function_counts(theory.basis, number) for number in molecule.numbers.tolist()]
    orbital, auxiliary = np.sum(counts, axis=0).tolist()
    return orbital, auxiliary


def seconds(molecule: Molecule, theory: LevelOfTheory) -> float:
    """A rough time on one core."""
    work = size(molecule, theory)[0] ** 2 * len(molecule.numbers)
    if unpaired_electrons(molecule):
        work *= OPEN_SHELL_COST
    return LEAST_SECONDS + SECONDS_PER_WORK * work


def memory(molecule: Molecule, theory: LevelOfTheory, budget: float) -> float:
    """The bytes that make it fastest, within `budget`.

    With less, it keeps fewer basis values and its integrals go to disk.
    """
    orbital, auxiliary = size(molecule, theory)
    tensors = 2 if libxc.rsh_coeff(theory.functional)[0] else 1
    # Doubles: a triangle of the three-centre tensor with a margin, and values with gradients.
    integrals = 1.25 * 8 * tensors * auxiliary * orbital**2 / 2
    basis_values = 8 * 4 * min(orbital, NEARBY_FUNCTIONS) * POINTS_PER_ATOM * len(molecule.numbers)
    return min(LEAST_MEMORY + integrals + basis_values, max(budget, LEAST_MEMORY))
