"""The two parts of a Fock matrix that take the time, as products with the occupied orbitals.

PySCF evaluates the basis on the grid anew in each cycle, and multiplies with a BLAS of its own
that is half as fast as NumPy's. These subclasses give the same matrices to round-off.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyscf import df, gto, lib
from pyscf.dft import gen_grid, libxc, numint

type Array = NDArray[np.float64]
type Block = tuple[NDArray[np.intp], Array, Array]

BLOCK_POINTS = 24 * numint.BLKSIZE  # whole blocks of PySCF's screening table
BLOCK_NUMBERS = 2**18  # of the three-centre tensor, unpacked at a time
NEARLY_ALL = 0.85  # of the basis functions; leaving out fewer does not repay the copy
NEGLIGIBLE = 1e-8  # a basis function that stays below this in a block is left out of it


def occupied_orbitals(density: Any) -> list[Array]:
    """For each spin, the (basis, occupied) matrix C with density = C Cᵀ."""
    occupations = np.atleast_2d(density.mo_occ)
    orbitals = np.reshape(density.mo_coeff, (len(occupations), density.shape[-1], -1))
    return [c[:, n > 0] * np.sqrt(n[n > 0]) for c, n in zip(orbitals, occupations, strict=True)]


class Quadrature(numint.NumInt):
    """Exchange and correlation on one grid. Basis values are cached, up to `spare_bytes`."""

    def __init__(self, spare_bytes: float) -> None:
        self.spare_bytes = spare_bytes
        self._cached: list[Block] = []

    def nr_rks(self, mol: gto.Mole, grids: Any, xc: str, dms: Any, **options: Any) -> Any:
        if not hasattr(dms, "mo_coeff") or libxc.xc_type(xc) == "HF":
            return super().nr_rks(mol, grids, xc, dms, **options)
        electrons, energy, potential = self._integrate(mol, grids, xc, occupied_orbitals(dms))
        return electrons[0], energy, potential[0]

    def nr_uks(self, mol: gto.Mole, grids: Any, xc: str, dms: Any, **options: Any) -> Any:
        if not hasattr(dms, "mo_coeff") or libxc.xc_type(xc) == "HF":
            return super().nr_uks(mol, grids, xc, dms, **options)
        return self._integrate(mol, grids, xc, occupied_orbitals(dms))

    def functional(self, xc: str, orbitals: list[Array]) -> tuple[Array, Array, Array]:
        """Each spin's `_density`, the energy for each electron, and its slopes by the former."""
        kind, spins = libxc.xc_type(xc), len(orbitals)
        rho = np.array([_density(own, kind) for own in orbitals])
        variables = rho[0] if spins == 1 else rho
        per_electron, slopes = self.eval_xc_eff(xc, variables, xctype=kind, spin=spins - 1)[:2]
        return rho, per_electron, slopes.reshape(rho.shape)

    def _integrate(
        self, mol: gto.Mole, grids: gen_grid.Grids, xc: str, orbitals: list[Array]
    ) -> tuple[Array, float, Array]:
        kind, spins = libxc.xc_type(xc), len(orbitals)
        electrons, energy = np.zeros(spins), 0.0
        half = np.zeros((spins, mol.nao, mol.nao))
        for functions, values, weights in self._blocks(mol, grids, deriv=0 if kind == "LDA" else 1):
            on_grid = [c[functions].T @ values for c in orbitals]
            rho, per_electron, slopes = self.functional(xc, on_grid)
            electrons += rho[:, 0] @ weights
            energy += float(rho[:, 0].sum(axis=0) @ (weights * per_electron))
            for matrix, slope in zip(half, slopes * weights, strict=True):
                slope[0] /= 2
                block = values[0] @ np.einsum("xfp,xp->fp", values, slope[:4]).T
                if kind == "MGGA":
                    block += sum(axis @ (axis * slope[4]).T for axis in values[1:]) / 4
                matrix[np.ix_(functions, functions)] += block
        return electrons, energy, half + half.transpose(0, 2, 1)

    def _blocks(self, mol: gto.Mole, grids: gen_grid.Grids, deriv: int) -> Iterator[Block]:
        """Yields the functions that matter, their (1 or 4, functions, points) values, weights."""
        yield from self._cached
        for start in range(len(self._cached) * BLOCK_POINTS, grids.weights.size, BLOCK_POINTS):
            points = slice(start, start + BLOCK_POINTS)
            screen = grids.non0tab[start // numint.BLKSIZE :]
            block = *basis_values(mol, grids.coords[points], screen, deriv), grids.weights[points]
            self.spare_bytes -= block[1].nbytes
            if self.spare_bytes > 0:
                self._cached.append(block)
            yield block


def basis_values(
    mol: gto.Mole, coordinates: Array, screen: NDArray[np.uint8], deriv: int
) -> tuple[NDArray[np.intp], Array]:
    """The functions that matter at some points, and their (derivatives, functions, points)."""
    values = numint.eval_ao(mol, coordinates, deriv, None, screen, NEGLIGIBLE)
    values = values.reshape(-1, *values.shape[-2:]).transpose(0, 2, 1)
    functions = np.flatnonzero(np.abs(values[0]).max(axis=1) > NEGLIGIBLE)
    if len(functions) > NEARLY_ALL * mol.nao:
        return np.arange(mol.nao), values
    return functions, values.take(functions, axis=1)


def _density(orbitals: Array, kind: str) -> Array:
    """ρ, then ∇ρ and τ as the functional needs, from (1 or 4, occupied, points) values."""
    rho = np.einsum("xip,ip->xp", orbitals, orbitals[0])
    rho[1:] *= 2
    if kind != "MGGA":
        return rho
    return np.vstack([rho, np.einsum("xip,xip->p", orbitals[1:], orbitals[1:]) / 2])


class DensityFit(df.DF):
    """Coulomb and exchange matrices from PySCF's fitted three-centre tensor."""

    def blocks(self) -> Iterator[Array]:
        """The tensor, unpacked a little at a time: (some auxiliary, basis, basis)."""
        return map(lib.unpack_tril, self.loop(max(4, BLOCK_NUMBERS // self.mol.nao**2)))

    def get_jk(
        self,
        dm: Any,
        hermi: int = 1,
        with_j: bool = True,
        with_k: bool = True,
        direct_scf_tol: float = 1e-13,
        omega: float | None = None,
    ) -> tuple[Array | None, Array | None]:
        if omega:
            with self.range_coulomb(omega) as screened:
                return screened.get_jk(dm, hermi, with_j, with_k, direct_scf_tol)
        if self._cderi is None:
            self.build()  # or PySCF computes the integrals for a lone Coulomb matrix each time
        if not (with_k and hasattr(dm, "mo_coeff")):
            return super().get_jk(dm, hermi, with_j, with_k, direct_scf_tol)
        size, orbitals = dm.shape[-1], occupied_orbitals(dm)
        exchange = np.zeros((len(orbitals), size, size))
        for tensor in self.blocks():
            for matrix, occupied in zip(exchange, orbitals, strict=True):
                transformed = (occupied.T @ tensor).reshape(-1, size)
                matrix += transformed.T @ transformed
        coulomb = super().get_jk(dm, hermi, with_k=False)[0] if with_j else None
        return coulomb, exchange.reshape(dm.shape)
