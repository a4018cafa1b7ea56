"""The nearest minimum of a method's energy, by geomeTRIC."""

import tempfile
from dataclasses import replace
from typing import Any

import geometric
import numpy as np
from ase.data import chemical_symbols
from numpy.typing import NDArray

from molscatter.chem.atomic_units import BOHR, KCAL_PER_HARTREE
from molscatter.chem.methods.contract import LabelMethod, Surface
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule

Array = NDArray[np.float64]

MAX_STEPS = 100


class _Engine(geometric.engine.Engine):
    """A surface in geomeTRIC's form and atomic units."""

    def __init__(self, surface: Surface, numbers: NDArray[np.int64], positions: Array) -> None:
        start = geometric.molecule.Molecule()
        start.elem = [chemical_symbols[number] for number in numbers]
        start.xyzs = [positions]
        super().__init__(start)
        self.surface = surface

    def calc_new(self, coords: Array, dirname: str) -> dict[str, Any]:
        energy, forces = self.surface(np.reshape(coords * BOHR, (-1, 3)))
        gradient = -forces.ravel() * BOHR / KCAL_PER_HARTREE
        return {"energy": energy / KCAL_PER_HARTREE, "gradient": gradient}


def relax(molecule: Molecule, method: LabelMethod, memory: float) -> Molecule:
    """Its geometry origin becomes the method's name. Values for the old geometry are dropped."""
    positions = molecule.positions
    if len(positions) > 1:
        engine = _Engine(method.surface(molecule, memory), molecule.numbers, positions)
        engine.M.build_topology()
        internal = geometric.internal.DelocalizedInternalCoordinates(engine.M, build=True)
        settings = geometric.params.OptParams(maxiter=MAX_STEPS)
        try:
            with tempfile.TemporaryDirectory() as folder:
                path = geometric.optimize.Optimize(
                    np.ravel(positions / BOHR), engine.M, internal, engine, folder, settings
                )
        except geometric.errors.GeomOptNotConvergedError:
            raise MolscatterError(f"the geometry did not converge in {MAX_STEPS} steps") from None
        positions = path.xyzs[-1]
    return replace(molecule, positions=positions, geometry=str(method), properties={}, forces={})
