"""The nearest minimum of the DFT energy, by geomeTRIC."""

import tempfile
from dataclasses import replace
from typing import Any

import geometric
import numpy as np
from ase.data import chemical_symbols
from ase.units import Bohr

from molscatter.chem.dft.calculation import gradient, refine
from molscatter.chem.dft.convergence import converge
from molscatter.chem.dft.ground_state import ground_state
from molscatter.chem.dft.hamiltonian import Hamiltonian
from molscatter.chem.dft.kernels import Array
from molscatter.chem.dft.method import Method
from molscatter.chem.dft.state import State
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule

MAX_STEPS = 100


class Surface(geometric.engine.Engine):
    """Follows one electronic state: each step starts from the orbitals of the last."""

    def __init__(self, molecule: Molecule, method: Method, memory: float) -> None:
        start = geometric.molecule.Molecule()
        start.elem = [chemical_symbols[number] for number in molecule.numbers]
        start.xyzs = [molecule.positions]
        super().__init__(start)
        self.molecule, self.method, self.memory = molecule, method, memory
        self.state: State | None = None

    def calc_new(self, coords: Array, dirname: str) -> dict[str, Any]:
        moved = replace(self.molecule, positions=coords * Bohr)
        hamiltonian = Hamiltonian(moved, self.method, self.memory)
        if self.state is None:
            state = ground_state(hamiltonian, moved.multiplicity)
        else:
            state = converge(hamiltonian, hamiltonian.adopt(self.state))
        self.state = state = refine(hamiltonian, state, for_forces=True)
        return {"energy": state.energy, "gradient": gradient(hamiltonian, state).ravel()}


def relax(molecule: Molecule, method: Method, memory: float) -> Molecule:
    """Its geometry origin becomes the method's name. Values for the old geometry are dropped."""
    positions = molecule.positions
    if len(positions) > 1:
        surface = Surface(molecule, method, memory)
        surface.M.build_topology()
        internal = geometric.internal.DelocalizedInternalCoordinates(surface.M, build=True)
        settings = geometric.params.OptParams(maxiter=MAX_STEPS)
        try:
            with tempfile.TemporaryDirectory() as folder:
                path = geometric.optimize.Optimize(
                    np.ravel(positions / Bohr), surface.M, internal, surface, folder, settings
                )
        except geometric.errors.GeomOptNotConvergedError:
            raise MolscatterError(f"the geometry did not converge in {MAX_STEPS} steps") from None
        positions = path.xyzs[-1]
    return replace(molecule, positions=positions, geometry=str(method), properties={}, forces={})
