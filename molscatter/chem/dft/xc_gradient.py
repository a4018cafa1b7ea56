"""The gradient of the exchange-correlation energy, with the grid moving along with the atoms.

PySCF builds matrices of the basis and the derivative of every weight. Products with the occupied
orbitals, and one backward pass through the weights, give the same in half the time.
"""

import numpy as np
from numpy.typing import NDArray
from pyscf import gto
from pyscf.dft import gen_grid, libxc

from molscatter.chem.dft.fock import BLOCK_POINTS, Array, Quadrature, basis_values

SECOND_DERIVATIVES = ((4, 5, 6), (5, 7, 8), (6, 8, 9))  # their places among PySCF's values
PARTITION_NUMBERS = 2**15  # pairs of atoms times points, which then stay in the cache
NEGLIGIBLE_ENERGY = 1e-14  # hartree, at one point


def xc_gradient(mole: gto.Mole, grids: gen_grid.Grids, xc: str, orbitals: list[Array]) -> Array:
    """(atoms, 3), hartree/bohr, from each spin's `occupied_orbitals`."""
    gradient, partition = np.zeros((mole.natm, 3)), _Partition(mole, grids)
    owners = atoms_of_functions(mole)
    for atom in range(mole.natm):
        own = np.flatnonzero(grids.atm_idx == atom)
        for start in range(0, len(own), BLOCK_POINTS // 2):
            points = own[start : start + BLOCK_POINTS // 2]
            coordinates, weights = grids.coords[points], grids.weights[points]
            functions, energies, pulls = _block(mole, xc, orbitals, coordinates, weights)
            np.subtract.at(gradient, owners[functions], pulls)
            gradient[atom] += pulls.sum(axis=0)  # the points move with it
            counts = np.abs(energies) > NEGLIGIBLE_ENERGY
            gradient += partition.gradient(atom, coordinates[counts], energies[counts])
    return gradient


def atoms_of_functions(mole: gto.Mole) -> NDArray[np.intp]:
    return np.repeat(np.arange(mole.natm), np.diff(mole.aoslice_by_atom()[:, 2:]).ravel())


def _block(
    mole: gto.Mole, xc: str, orbitals: list[Array], coordinates: Array, weights: Array
) -> tuple[NDArray[np.intp], Array, Array]:
    """The functions that matter; each point's energy; minus its slope by each function's centre."""
    is_local = libxc.xc_type(xc) == "LDA"
    screen = gen_grid.make_mask(mole, coordinates)
    functions, values = basis_values(mole, coordinates, screen, deriv=1 if is_local else 2)
    kept = [c[functions] for c in orbitals]
    on_grid = [c.T @ values[: 1 if is_local else 4] for c in kept]
    rho, per_electron, slopes = Quadrature(spare_bytes=0).functional(xc, on_grid)

    pulls = np.zeros((len(functions), 3))
    for c, psi, slope in zip(kept, on_grid, slopes * weights, strict=True):
        # The energy's derivatives by each orbital's value, and by its gradient.
        by_orbital = 2 * slope[:4, None] * psi[0]
        by_orbital[0] += 2 * np.einsum("xp,xip->ip", slope[1:4], psi[1:])
        if len(slope) == 5:
            by_orbital[1:] += slope[4] * psi[1:]
        by_function = c @ by_orbital
        for axis, second in enumerate(SECOND_DERIVATIVES):
            for own, place in zip(by_function, (1 + axis, *second), strict=False):
                pulls[:, axis] += np.vecdot(own, values[place])
    return functions, rho[:, 0].sum(axis=0) * weights * per_electron, pulls


class _Partition:
    """Becke's fuzzy cells (1988), with the grid's adjustment for the atoms' sizes."""

    def __init__(self, mole: gto.Mole, grids: gen_grid.Grids) -> None:
        self.centres = mole.atom_coords()
        self.offsets = self.centres[:, None] - self.centres
        self.is_self = np.eye(mole.natm, dtype=bool)
        self.inverses = 1 / np.where(self.is_self, np.inf, np.linalg.norm(self.offsets, axis=2))
        adjusted = grids.radii_adjust(mole, grids.atomic_radii)
        self.shifts = adjusted(*np.indices(self.is_self.shape), np.zeros(self.is_self.shape))

    def gradient(self, owner: int, coordinates: Array, energies: Array) -> Array:
        """(atoms, 3), of the energies at some points of one atom, through their weights alone."""
        gradient = np.zeros_like(self.centres)
        count = max(PARTITION_NUMBERS // self.is_self.size, 32)
        for start in range(0, len(energies), count):
            points = slice(start, start + count)
            gradient += self._of_few(owner, coordinates[points], energies[points])
        return gradient

    def _of_few(self, owner: int, coordinates: Array, energies: Array) -> Array:
        arms = coordinates - self.centres[:, None]
        distances = np.linalg.norm(arms, axis=2)
        inverses, shifts = self.inverses[..., None], self.shifts[..., None]
        mu = (distances[:, None] - distances) * inverses
        smoothed, slope = mu + shifts * (1 - mu * mu), (1 - 2 * shifts * mu) * inverses
        for _ in range(3):
            rest = 1 - smoothed * smoothed
            slope *= rest
            smoothed *= 1 + rest / 2
        steps = 1 + 1e-15 - smoothed  # twice Becke's s, and never 0
        cells = (steps / 2).prod(axis=1)  # each has the same factor for the atom itself

        by_log_cell = -cells / cells.sum(axis=0)
        by_log_cell[owner] += 1
        by_difference = slope / steps * (-(1.5**3) * by_log_cell * energies)[:, None]
        by_distance = by_difference.sum(axis=1) - by_difference.sum(axis=0)
        by_separation = -np.vecdot(by_difference, mu) * self.inverses
        by_arm = np.einsum("ap,apx->ax", by_distance / distances, arms)
        gradient = np.einsum("ab,abx->ax", by_separation + by_separation.T, self.offsets) - by_arm
        gradient[owner] += by_arm.sum(axis=0)
        return gradient
