"""How far features move when a molecule is deformed, against the size of the deformation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from molscatter.features.descriptor import Descriptor
from molscatter.features.engine import compute_features
from molscatter.models.arrays import Floats
from molscatter.molecules.geometry import principal_axes
from molscatter.molecules.molecule import Molecule, naming

SIZES = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3)
FREQUENCIES = (1.0, 10.0, 100.0)  # per Å
WAVELENGTH = 12.0  # Å


def deformation(positions: Floats, random: np.random.Generator) -> Floats:
    """A smooth displacement τ of each atom, with ‖∇τ‖ ≤ 1: a strain, and a long wave."""
    strain = random.normal(size=(3, 3))
    along, towards = random.normal(size=(2, 3))
    strain = (strain + strain.T) / np.linalg.norm(strain + strain.T, 2)
    centred = positions - positions.mean(0)
    k = 2 * np.pi / WAVELENGTH
    phases = k * centred @ along / np.linalg.norm(along) + random.uniform(0, 2 * np.pi)
    wave = np.outer(np.sin(phases), towards) / (k * np.linalg.norm(towards))
    return (centred @ strain + wave) / 2


def ratios(descriptor: Descriptor, molecules: Sequence[Molecule], seed: int = 0) -> Floats:
    """‖Φ(x + ετ) − Φ(x)‖ / (ε ‖Φ(x)‖), as (`SIZES`, molecules).

    Norms of any power q are first brought to q = 1, so that each grows as the density does.
    """
    numbers = [molecule.numbers for molecule in molecules]
    descriptor = descriptor.for_data(np.concatenate(numbers), max(map(len, numbers)))
    copies = _deformed(molecules, seed=seed, in_plane=descriptor.needs_flat_molecules)
    for molecule in copies:
        with naming(molecule):
            descriptor.check(molecule)
    values = compute_features(descriptor, copies, dtype=np.float64)
    if descriptor.features_are_norms:
        values = np.abs(values) ** (1 / descriptor.labels()["q"])
    return _relative_changes(values)


def modulus_ratios(frequency: float, molecules: Sequence[Molecule], seed: int = 0) -> Floats:
    """The same for |ρ̂(ω)| of the nuclear charges, at 200 frequencies of that size."""
    directions = np.random.default_rng(0).normal(size=(3, 200))
    waves = frequency * directions / np.linalg.norm(directions, axis=0)
    moduli = [
        np.abs(m.numbers @ np.exp(1j * m.positions @ waves)) for m in _deformed(molecules, seed)
    ]
    return _relative_changes(np.array(moduli))


def _deformed(molecules: Sequence[Molecule], seed: int, in_plane: bool = False) -> list[Molecule]:
    """All as they are, and then all at each of `SIZES`."""
    random = np.random.default_rng(seed)
    moves = [deformation(molecule.positions, random) for molecule in molecules]
    if in_plane:
        planes = [principal_axes(m.positions)[:, :2] for m in molecules]
        moves = [move @ plane @ plane.T for move, plane in zip(moves, planes, strict=True)]
    return [
        replace(molecule, positions=molecule.positions + size * move)
        for size in (0, *SIZES)
        for molecule, move in zip(molecules, moves, strict=True)
    ]


def _relative_changes(values: Floats) -> Floats:
    before, *after = values.reshape(len(SIZES) + 1, -1, values.shape[1])
    changes = np.linalg.norm(after - before, axis=2) / np.linalg.norm(before, axis=1)
    return changes / np.array(SIZES)[:, None]
