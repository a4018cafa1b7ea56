"""The nearest minimum of a method's energy, by geomeTRIC. Inside, units are atomic.

An optimizer keeps the symmetry of its start, so planar ammonia or eclipsed ethane would stop at a
saddle point. Each stationary point is therefore tested for negative curvature, and left along it.
"""

import tempfile
from dataclasses import replace
from typing import Any, NamedTuple

import geometric
import numpy as np
import scipy.linalg
from ase.data import chemical_symbols
from numpy.typing import NDArray

from molscatter.chem.methods.contract import LabelMethod, Surface
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import BOHR, KCAL_PER_HARTREE

type Array = NDArray[np.float64]

MAX_STEPS = 100
MAX_SADDLES = 10
# Each costs one gradient. These found every saddle among 55 small molecules with GFN2-xTB.
FEWEST_PROBES, MOST_PROBES = 5, 16
PROBE = 0.03  # bohr: long enough that the SCF's noise does not swamp the change of the gradient
SOFTEST = 1e-3  # hartree/bohr²: a floor for the model Hessian
PUSH = 0.4  # bohr, for the atom that moves most, off a saddle point
WORTH_IT = 0.01 / KCAL_PER_HARTREE  # a smaller fall is a free rotor's, or noise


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
    if len(numbers) == 2:
        return point.coordinates
    for _ in range(MAX_SADDLES):
        direction = _negative_curvature(surface, point)
        if direction is None:
            return point.coordinates
        longest = np.linalg.norm(direction.reshape(-1, 3), axis=1).max()
        lower = _descend(surface, numbers, point.coordinates + PUSH * direction / longest)
        if lower.energy > point.energy - WORTH_IT:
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


def _negative_curvature(surface: Surface, point: _Point) -> Array | None:
    """A direction in which the energy curves down, or None.

    Lanczos' method, on differences of gradients. Measured against the model Hessian, curvatures
    cluster near 1, so a few steps single out one that is negative.
    """
    internal = _internal_motions(point.coordinates)
    stiffness, modes = np.linalg.eigh(internal.T @ point.model_hessian @ internal)
    scaled = internal @ modes / np.sqrt(np.maximum(stiffness, SOFTEST))
    size = len(stiffness)
    # A random start has a part in every symmetry. The weights favour bends and torsions.
    trial = np.random.default_rng(0).normal(size=size) / np.sqrt(np.maximum(stiffness, SOFTEST))
    basis, images = np.empty((0, size)), np.empty((0, size))
    for step in range(1, min(size, MOST_PROBES) + 1):
        trial -= basis.T @ (basis @ trial)
        basis = np.vstack([basis, trial / np.linalg.norm(trial)])
        motion = scaled @ basis[-1]
        length = PROBE / np.linalg.norm(motion)
        _, gradient = _evaluate(surface, point.coordinates + length * motion)
        images = np.vstack([images, scaled.T @ (gradient - point.gradient) / length])
        curvatures, vectors = np.linalg.eigh((basis @ images.T + images @ basis.T) / 2)
        lowest = vectors[:, 0] @ basis
        trial = vectors[:, 0] @ images - curvatures[0] * lowest
        trial -= basis.T @ (basis @ trial)
        is_clear = abs(curvatures[0]) > 2 * np.linalg.norm(trial)
        if is_clear and (step >= FEWEST_PROBES or curvatures[0] < 0):
            break
    return scaled @ lowest if curvatures[0] < 0 else None


def _internal_motions(coordinates: Array) -> Array:
    """Orthonormal columns that neither shift nor turn the molecule."""
    positions = coordinates.reshape(-1, 3)
    centred = positions - positions.mean(axis=0)
    shifts = [np.tile(axis, len(positions)) for axis in np.eye(3)]
    turns = [np.cross(axis, centred).ravel() for axis in np.eye(3)]
    # A nearly linear molecule has no turn about its axis, but a second bend.
    return scipy.linalg.null_space(np.array(shifts + turns), rcond=1e-2)
