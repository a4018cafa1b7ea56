"""Expanding densities in the terms of `Density`. Samples on a grid would miss the cusps."""

from dataclasses import replace
from math import pi

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from pyscf import gto, lib
from pyscf.df.incore import aux_e2
from pyscf.dft.gen_grid import MakeAngularGrid
from scipy.optimize import lsq_linear

from molscatter.chem.dft.fock import Array
from molscatter.chem.dft.state import State
from molscatter.density import LADDER, TERMS, WIDTHS, Density, Floats, bonding_terms, gaussians
from molscatter.molecules.shells import electron_counts
from molscatter.molecules.units import BOHR

HIDDEN_CORE = 6  # the place in WIDTHS that takes the electrons of a core potential
DAMPING = 1e-9  # keeps nearly dependent terms from cancelling with huge coefficients
SHELLS_AT_ONCE = 12


class Expansion:
    """Some (atoms, terms) of a density, blurred, as a PySCF basis of normalised functions."""

    def __init__(self, density: Density, used: NDArray[np.bool_], blur: float = 0.0) -> None:
        self.used, widths = used, np.hypot(WIDTHS, blur) / BOHR
        by_degree = np.argsort(TERMS[:, 1], kind="stable")
        basis = {
            f"X{atom}": [
                [l, [widths[p] ** -2 / 2, 1.0]]
                for p, l, m in TERMS[by_degree[own[by_degree]]].tolist()
                if not m
            ]
            for atom, own in enumerate(used)
        }
        atoms = list(zip(basis, density.positions, strict=True))
        self.mole = gto.M(atom=atoms, basis=basis, verbose=0)
        owners, columns = np.nonzero(used)
        place, l, m = TERMS[columns].T
        # PySCF lists an atom's functions by l; then p functions as x, y, z, and all others by m.
        shifts = np.where(m == 1, -2, 1)
        self.order = np.argsort(np.lexsort([l, owners])) + np.where(l == 1, shifts, 0)
        wide, narrow = widths[place], WIDTHS[place] / BOHR
        norms = [gto.gto_norm(*pair) for pair in zip(l, wide**-2 / 2, strict=True)]
        self.amounts = norms * np.sqrt((2 * l + 1) * 2) * pi * wide ** (2 * l + 3) / narrow**l
        """How much of its term each function is."""
        self.charges = np.where(l == 0, self.amounts, 0)

    def solve(self, gram: Array, moments: Array, electrons: Array | None = None) -> Floats:
        """Least squares for moments (functions, k), at any given charges: (atoms, k, terms)."""
        gram, moments = gram[np.ix_(self.order, self.order)], moments[self.order]
        gram[np.diag_indices_from(gram)] *= 1 + DAMPING
        sides = np.column_stack([self.charges, moments])
        factor = scipy.linalg.cho_factor(gram.T, overwrite_a=True)  # no copy: it may be gigabytes
        solutions = scipy.linalg.cho_solve(factor, sides).T
        shift, best = solutions[0], solutions[1:]
        if electrons is not None:
            best += np.outer(electrons - best @ self.charges, shift / (shift @ self.charges))
        result = np.zeros((*self.used.shape, len(best)), np.float32)
        result[self.used] = (best * self.amounts).T
        return result.swapaxes(1, 2)


def fit_molecule(
    mole: gto.Mole, state: State, promolecule: Density, coarse: bool = False
) -> Density:
    """What the free atoms leave of the SCF density, and the spin density, with exact charges.

    The fit minimises the Coulomb energy of its error, which suits a density that will be blurred.
    """
    up, down = (c @ c.T for c in _occupied(state))
    doubled = 2 - np.eye(mole.nao)
    matrices = np.stack([lib.pack_tril(matrix * doubled) for matrix in (up + down, up - down)], 1)
    terms = Expansion(promolecule, bonding_terms(promolecule.numbers, coarse=coarse))
    blocks = []
    for start in range(0, terms.mole.nbas, SHELLS_AT_ONCE):
        stop = min(start + SHELLS_AT_ONCE, terms.mole.nbas)
        shells = (0, mole.nbas, 0, mole.nbas, start, stop)
        blocks.append(aux_e2(mole, terms.mole, "int3c2e", "s2ij", shls_slice=shells).T @ matrices)
    moments = np.concatenate(blocks)
    explicit = promolecule.free[:, 0].astype(float)
    explicit[:, HIDDEN_CORE] -= promolecule.numbers - mole.atom_charges()
    spheres = Expansion(promolecule, np.tile(np.arange(len(TERMS)) < LADDER.stop, (mole.natm, 1)))
    repulsions = gto.intor_cross("int2c2e", terms.mole, spheres.mole)
    moments[:, 0] -= repulsions @ (explicit.ravel() / spheres.amounts)
    electrons = np.array([-mole.charge, state.multiplicity - 1])
    bonding = terms.solve(terms.mole.intor("int2c2e"), moments, electrons)
    return replace(promolecule, bonding=bonding)


def fit_atom(mole: gto.Mole, state: State, number: int) -> Array:
    """A row of `Density.free`, for a free atom at the origin."""
    radii, sphere = np.geomspace(2e-3, 9, 200), MakeAngularGrid(50)
    values = mole.eval_gto("GTOval", (radii[:, None, None] / BOHR * sphere[:, :3]).reshape(-1, 3))
    hidden = number - mole.nelectron
    core = max(electron_counts(np.array([number]))["core"].item() - hidden, 0)
    result = np.zeros((2, LADDER.stop))
    for row, electrons, count in zip(
        result, (mole.nelectron, core), (None, core // 2), strict=True
    ):
        if electrons:
            squares = sum(np.square(values @ c[:, :count]).sum(1) for c in _occupied(state))
            radial = np.reshape(squares, (len(radii), -1)) @ sphere[:, 3] / BOHR**3
            weights = np.sqrt(radii**3 / (radial + 1e-4))
            # With no negative wide term, the tail stays positive.
            bounds = np.where(WIDTHS[LADDER] > 1, 0, -np.inf), np.inf
            row += lsq_linear(
                gaussians(radii) * weights[:, None], radial * weights, bounds, "bvls"
            ).x
            row *= electrons / row.sum()
        row[HIDDEN_CORE] += hidden
    return result


def _occupied(state: State) -> list[Array]:
    """The orbitals of each spin, lowest first."""
    both = state.unrestricted()
    return [c[:, :count] for c, count in zip(both.orbitals, both.electrons, strict=True)]
