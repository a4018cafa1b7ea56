"""A density that another program sampled on a grid, expanded as our own are."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from molscatter.chem.dft.method import Method
from molscatter.chem.methods.computing import compute_free_atoms, free_densities
from molscatter.chem.readers.records import Record, Volume
from molscatter.density import SPHERICAL, Density, Floats, bonding_terms, gaussians, superpose
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import BOHR

MAX_ATOMS = 60
POINTS_PER_TERM = 60  # sampled from the grid, where the density is high
BLOCK = 4000  # points


def with_fitted_densities(records: Iterable[Record]) -> Iterator[Record]:
    """A record that has a volume gets its density, and the charge that follows, or an error."""
    atoms: dict[int, ArrayLike] = {}
    for record in records:
        if record.molecule and record.volume:
            try:
                fitted = _fitted(record.molecule, record.volume, atoms)
                record = replace(record, molecule=fitted, volume=None)
            except MolscatterError as error:
                record = replace(record, molecule=None, error=str(error))
        yield record


def _fitted(molecule: Molecule, volume: Volume, atoms: dict[int, ArrayLike]) -> Molecule:
    from molscatter.chem.dft.fitting import Expansion  # PySCF is slow to import

    count = len(molecule.numbers)
    if count > MAX_ATOMS:
        raise MolscatterError(f"it has {count} atoms; densities are imported for up to {MAX_ATOMS}")
    lacking = set(molecule.numbers.tolist()) - atoms.keys()
    if lacking:
        atoms.update(free_densities(compute_free_atoms(Method(), lacking)))
    start = superpose(molecule.numbers, molecule.positions, atoms)
    values = volume.values.ravel()
    points = volume.origin + np.indices(volume.values.shape).reshape(3, -1).T @ volume.steps
    free, core = _free_atoms(start, points, volume.blur)
    _refuse_other_fields(values, free, core)

    # Models of imported densities were trained on the coarse fit, so the same file gets it still.
    used = bonding_terms(molecule.numbers, coarse=not volume.is_fine)
    terms = Expansion(start, used, volume.blur)
    chances = np.sqrt(free.clip(0)) + 1e-12
    chances *= POINTS_PER_TERM * terms.mole.nao / chances.sum()
    chosen = np.flatnonzero(np.random.default_rng(0).random(len(free)) < chances)
    gram, moments = np.zeros((terms.mole.nao,) * 2), np.zeros((terms.mole.nao, 1))
    for block in np.array_split(chosen, len(chosen) // BLOCK + 1):
        basis = terms.mole.eval_gto("GTOval", points[block] / BOHR) / BOHR**3
        weighed = basis.T / (chances[block].clip(max=1) * (free[block] + 0.01))
        gram += weighed @ basis
        moments[:, 0] += weighed @ (values - free)[block]
    # Terms too narrow for the grid to see are held near zero.
    gram += np.eye(len(gram)) * 1e-6 * np.median(gram.diagonal())
    extra = terms.solve(gram, moments)[:, 0, SPHERICAL].sum()
    if abs(extra - round(extra)) > 0.3:
        raise MolscatterError(
            f"it holds {molecule.numbers.sum() + extra:.1f} electrons, which is no whole number; "
            "write it on a finer and wider grid"
        )
    start.bonding[:, :1] = terms.solve(gram, moments, np.array([round(extra)]))
    return replace(molecule, charge=-round(extra), density=start)


def _free_atoms(start: Density, points: Floats, blur: float) -> Floats:
    """(2, points): the promolecule, and its cores."""
    radii, total = np.geomspace(1e-4, 12, 2000), np.zeros((2, len(points)))
    for centre, profiles in zip(
        start.positions, start.free @ gaussians(radii, blur).T, strict=True
    ):
        distances = np.linalg.norm(points - centre, axis=1)
        total += [np.interp(distances, radii, profile) for profile in profiles]
    return total


def _refuse_other_fields(values: Floats, free: Floats, core: Floats) -> None:
    inner = core > 0.6 * free + 1
    if np.abs(values - free)[~inner].sum() >= 0.7 * free[~inner].sum():
        raise MolscatterError("its values are not a total electron density, in electrons per bohr³")
    if values[inner].sum() < 0.6 * free[inner].sum():
        raise MolscatterError(
            "its density lacks core electrons; only all-electron ones are imported"
        )
