"""Harmonic vibrations, from differences of forces."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
from ase import units
from ase.data import atomic_masses

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats
from molscatter.models.minima.surface import BATCH_ATOMS, Point, Surface, evaluate
from molscatter.molecules.batches import batches_by_atoms
from molscatter.molecules.geometry import count_atoms
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.motions import rigid_motions
from molscatter.molecules.units import KCAL_PER_EV

SHIFT = 0.005  # Å, each way
# cm⁻¹ for a curvature of 1 kcal/mol/Å²/amu
_WAVENUMBER = units._hbar * units.J * units.s / np.sqrt(KCAL_PER_EV) / units.invcm


def wavenumbers(surface: Surface, molecules: Sequence[Molecule]) -> list[Floats | MolscatterError]:
    """Each molecule's, in cm⁻¹ and rising, less shifts and turns. Imaginary ones are negative."""
    shifted = chain.from_iterable(map(_shifted, molecules))
    batches = batches_by_atoms(shifted, BATCH_ATOMS, count_atoms)
    points = chain.from_iterable(evaluate(surface, batch) for batch in batches)
    return [_solved(own, list(islice(points, 2 * own.positions.size))) for own in molecules]


def _shifted(molecule: Molecule) -> Iterator[Molecule]:
    for place in np.ndindex(molecule.positions.shape):
        for shift in (-SHIFT, SHIFT):
            positions = molecule.positions.copy()
            positions[place] += shift
            yield replace(molecule, positions=positions)


def _solved(molecule: Molecule, points: list[Point | MolscatterError]) -> Floats | MolscatterError:
    for point in points:
        if isinstance(point, MolscatterError):
            return point
    forces = np.array([point.forces.ravel() for point in points if isinstance(point, Point)])
    masses = atomic_masses[molecule.numbers]
    roots = np.sqrt(masses).repeat(3)
    hessian = (forces[::2] - forces[1::2]) / (2 * SHIFT) / np.outer(roots, roots)
    rigid = rigid_motions(molecule.positions, masses)
    internal = np.linalg.qr(rigid, mode="complete")[0][:, rigid.shape[1] :]
    curvatures = np.linalg.eigvalsh(internal.T @ (hessian + hessian.T) @ internal / 2)
    return _WAVENUMBER * np.sign(curvatures) * np.sqrt(np.abs(curvatures))
