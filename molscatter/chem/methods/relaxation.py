"""The nearest minimum of a method's energy, by geomeTRIC. Inside, units are atomic."""

import tempfile
from dataclasses import replace
from typing import Any, NamedTuple

import geometric
import numpy as np
from ase.data import chemical_symbols
from numpy.typing import NDArray

from molscatter.chem.methods.contract import LabelMethod, Surface
from molscatter.chem.methods.saddles import MAX_SADDLES, WORTH_IT, SaddleTest
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import BOHR, KCAL_PER_HARTREE

type Array = NDArray[np.float64]

MAX_STEPS = 100
SOFTEST = 1e-3  # hartree/bohr²: a floor for the model Hessian


class _Point(NamedTuple):
    coordinates: Array
    """(3 × atoms,)."""
    energy: float
    gradient: Array
    model_hessian: Array
    """geomeTRIC's guess from bonds, angles and torsions, in Cartesian coordinates."""


def relax(molecule: Molecule, method: LabelMethod, memory: float) -> Molecule:
    """The molecule at a minimum, with the method's name as its geometry's origin.

    Values that belong to the old geometry are dropped. `memory` is in bytes.
    """
    positions = molecule.positions
    if len(positions) > 1:
        surface = method.surface(molecule, memory)
        positions = _minimum(surface, molecule.numbers, positions.ravel() / BOHR) * BOHR
    return replace(molecule, positions=positions, geometry=str(method), properties={}, forces={})


def _minimum(surface: Surface, numbers: NDArray[np.int64], start: Array) -> Array:
    point = _descend(surface, numbers, start)
    for _ in range(MAX_SADDLES):
        way_down = _way_down(surface, point)
        if way_down is None:
            return point.coordinates
        lower = _descend(surface, numbers, way_down.ravel() / BOHR)
        if lower.energy > point.energy - WORTH_IT / KCAL_PER_HARTREE:
            return point.coordinates
        point = lower
    raise MolscatterError(f"the geometry was still no minimum after {MAX_SADDLES} saddle points")


def _evaluate(surface: Surface, coordinates: Array) -> tuple[float, Array]:
    energy, forces = surface(np.reshape(coordinates * BOHR, (-1, 3)))
    return energy / KCAL_PER_HARTREE, -forces.ravel() * BOHR / KCAL_PER_HARTREE


class _Engine(geometric.engine.Engine):
    def __init__(self, surface: Surface, structure: geometric.molecule.Molecule) -> None:
        super().__init__(structure)
        self.surface = surface

    def calc_new(self, coords: Array, dirname: str) -> dict[str, Any]:
        energy, gradient = _evaluate(self.surface, coords)
        return {"energy": energy, "gradient": gradient}


def _descend(surface: Surface, numbers: NDArray[np.int64], start: Array) -> _Point:
    """The stationary point that the optimizer reaches."""
    structure = geometric.molecule.Molecule()
    structure.elem = [chemical_symbols[number] for number in numbers]
    structure.xyzs = [np.reshape(start * BOHR, (-1, 3))]
    structure.build_topology()
    internal = geometric.internal.DelocalizedInternalCoordinates(structure, build=True)
    engine = _Engine(surface, structure)
    settings = geometric.params.OptParams(maxiter=MAX_STEPS)
    with tempfile.TemporaryDirectory() as folder:
        optimizer = geometric.optimize.Optimizer(
            start, structure, internal, engine, folder, settings
        )
        try:
            optimizer.optimizeGeometry()
        except geometric.errors.GeomOptNotConvergedError:
            raise MolscatterError(f"the geometry did not converge in {MAX_STEPS} steps") from None
    primitives, end = optimizer.IC.Prims, optimizer.X
    wilson = primitives.wilsonB(end)
    model_hessian = wilson.T @ primitives.guess_hessian(end) @ wilson
    return _Point(end, optimizer.E, optimizer.gradx, model_hessian)


def _way_down(surface: Surface, point: _Point) -> Array | None:
    """Positions in Å a little way down from a saddle point, or None at a minimum."""
    stiffness, modes = np.linalg.eigh(point.model_hessian)
    softness = modes / np.maximum(stiffness, SOFTEST) @ modes.T
    positions = np.reshape(point.coordinates * BOHR, (-1, 3))
    test = SaddleTest(positions, -point.gradient, lambda load: softness @ load)
    while not test.is_done:
        test.tell(-_evaluate(surface, test.probe.ravel() / BOHR)[1])
    return test.way_down
