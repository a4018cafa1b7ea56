"""The forces on the nuclei, from a converged state."""

from typing import Any

import numpy as np
import scipy.linalg
from pyscf import gto
from pyscf.ao2mo.outcore import balance_partition
from pyscf.df.incore import aux_e2
from pyscf.dft import gen_grid, libxc

from molscatter.chem.dft.fock import BLOCK_NUMBERS, Array, DensityFit, occupied_orbitals
from molscatter.chem.dft.hamiltonian import Hamiltonian
from molscatter.chem.dft.state import State
from molscatter.chem.dft.xc_gradient import atoms_of_functions, xc_gradient
from molscatter.molecules.units import BOHR, KCAL_PER_HARTREE

FEWEST_FUNCTIONS = 40  # auxiliary ones in a block; each block has a fixed cost


def forces_on(hamiltonian: Hamiltonian, state: State) -> Array:
    """(atoms, 3), kcal/mol/Å, with the grid moving along with the atoms."""
    energies = state.orbital_energies[0] if len(state.electrons) == 1 else state.orbital_energies
    solver = hamiltonian.solver(state.orbitals, state.electrons).set(mo_energy=energies)
    return -_gradient(solver) * KCAL_PER_HARTREE / BOHR


def _gradient(solver: Any) -> Array:
    """PySCF computes the terms for which we have nothing quicker."""
    mole, xc = solver.mol, solver.xc
    if solver.do_nlc():
        return solver.Gradients().set(grid_response=True).kernel()
    orbitals, total = occupied_orbitals(solver.make_rdm1()), np.zeros((mole.natm, 3))
    if libxc.xc_type(xc) != "HF":
        total += xc_gradient(mole, solver.grids, xc, orbitals)

    no_points = gen_grid.Grids(mole).set(coords=np.empty((0, 3)), weights=np.empty(0))
    rest = solver.Gradients().set(grids=no_points, grid_response=False)
    is_range_separated = libxc.rsh_coeff(xc)[0] != 0
    factor = None if is_range_separated else _metric_factor(solver.with_df)
    if factor is not None:
        total += _repulsion_gradient(solver.with_df, factor, orbitals, libxc.hybrid_coeff(xc))
        rest.auxbasis_response = False
        rest.get_veff = lambda _, density: np.zeros((*density.shape[:-2], 3, mole.nao, mole.nao))
    return total + rest.kernel()


def _metric_factor(fit: DensityFit) -> Array | None:
    """Cholesky's, by whose inverse the fit's tensor was multiplied; None if the metric has none."""
    try:
        return scipy.linalg.cholesky(fit.auxmol.intor("int2c2e", hermi=1), lower=True)
    except np.linalg.LinAlgError:
        return None


def _repulsion_gradient(
    fit: DensityFit, factor: Array, orbitals: list[Array], exact_exchange: float
) -> Array:
    """Of the fitted Coulomb and exchange energies, (atoms, 3).

    Moving all three centres changes no integral, so the first one's derivatives give the others.
    """
    mole, auxiliary = fit.mol, fit.auxmol
    density = sum(c @ c.T for c in orbitals)
    share = exact_exchange * len(orbitals) / 4
    products = [_fitted_products(fit, factor, c) for c in orbitals]
    charges = np.sum([np.trace(own, axis1=1, axis2=2) for own in products], axis=0)

    by_metric = -np.outer(charges, charges) / 2
    for own in products:
        flat = own.reshape(len(own), own[0].size)
        by_metric += share * (flat @ flat.T)
    by_auxiliary = -2 * np.vecdot(auxiliary.intor("int2c2e_ip1"), by_metric)
    by_function = np.zeros((3, mole.nao))
    size = max(4 * BLOCK_NUMBERS // mole.nao**2, FEWEST_FUNCTIONS)
    for first, last, _ in balance_partition(auxiliary.ao_loc, size):
        block = slice(*auxiliary.ao_loc[[first, last]])
        by_integral = charges[block, None, None] * density
        for c, own in zip(orbitals, products, strict=True):
            by_integral -= c @ (2 * share * own[block]) @ c.T
        slopes = _first_centre_slopes(mole, auxiliary, first, last)
        sums = 2 * np.einsum("xpnm,pnm->xpm", slopes, by_integral)
        by_function -= sums.sum(axis=1)
        by_auxiliary[:, block] += sums.sum(axis=2)

    gradient = np.zeros((mole.natm, 3))
    np.add.at(gradient, atoms_of_functions(mole), by_function.T)
    np.add.at(gradient, atoms_of_functions(auxiliary), by_auxiliary.T)
    return gradient


def _fitted_products(fit: DensityFit, factor: Array, orbitals: Array) -> Array:
    """Each product of two orbitals in the auxiliary basis: (auxiliary, occupied, occupied)."""
    whitened = np.concatenate([orbitals.T @ tensor @ orbitals for tensor in fit.blocks()])
    flat = whitened.reshape(len(whitened), whitened[0].size)
    solved = scipy.linalg.solve_triangular(factor, flat, lower=True, trans="T")
    return np.ascontiguousarray(solved).reshape(whitened.shape)


def _first_centre_slopes(mole: gto.Mole, auxiliary: gto.Mole, first: int, last: int) -> Array:
    """(∇μ ν|P) for some auxiliary shells, as (3, P, ν, μ)."""
    shells = (0, mole.nbas, 0, mole.nbas, first, last)
    return aux_e2(mole, auxiliary, "int3c2e_ip1", "s1", shls_slice=shells).transpose(0, 3, 2, 1)
