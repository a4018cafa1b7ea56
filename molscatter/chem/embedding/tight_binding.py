"""Relaxing with GFN2-xTB, where no force field will do."""

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem
from scipy.optimize import minimize

from molscatter.chem.methods.contract import TOTAL_ENERGY, Request
from molscatter.chem.xtb import XTB
from molscatter.errors import MolscatterError
from molscatter.molecules.bonds import relative_lengths
from molscatter.molecules.molecule import Molecule

CONVERGED = 0.05  # kcal/mol/Å, the largest force
MAX_STEPS = 500
TORN = 1.6  # a bond this many times the sum of its atoms' covalent radii ends the attempt
RATTLE = 0.02  # Å; a symmetric start would stay on its saddle
# L-BFGS takes a first step of length 1, which in Å would break a bond.
SCALE = 0.1


def relax(conformer: Chem.Mol) -> float | None:
    """Moves the conformer to a minimum, and returns its energy in kcal/mol, or None on failure."""
    numbers = np.array([atom.GetAtomicNum() for atom in conformer.GetAtoms()])
    charge, method = Chem.GetFormalCharge(conformer), XTB()
    start = conformer.GetConformer().GetPositions()
    start += np.random.default_rng(0).normal(0, RATTLE, start.shape)
    if method.unfitness(Molecule(numbers, start, charge)):
        return None

    bonds = np.argwhere(np.triu(Chem.GetAdjacencyMatrix(conformer)))

    def energy_and_gradient(steps: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        moved = Molecule(numbers, start + SCALE * steps.reshape(-1, 3), charge)
        if (relative_lengths(moved, bonds) > TORN).any():
            raise MolscatterError("a bond has broken")
        computed = method.compute(moved, Request(forces=True))
        assert computed.forces is not None
        return computed.values[TOTAL_ENERGY], -SCALE * computed.forces.ravel()

    options = {"gtol": SCALE * CONVERGED, "ftol": 0, "maxfun": MAX_STEPS, "maxcor": 50}
    try:
        found = minimize(
            energy_and_gradient, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
        )
    except MolscatterError:
        return None
    if np.abs(found.jac).max() > 10 * SCALE * CONVERGED:
        return None
    conformer.GetConformer().SetPositions(start + SCALE * found.x.reshape(-1, 3))
    return float(found.fun)
