"""The Kohn-Sham energy of one molecule, on a coarse grid for searching or a fine one for labels."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pyscf import lib
from pyscf.dft import gen_grid, libxc, rks, uks

from molscatter.chem.dft.basis import auxiliary_basis, build_mole
from molscatter.chem.dft.fock import Array, DensityFit, Quadrature
from molscatter.chem.dft.state import State, diagonalize
from molscatter.chem.dft.theory import LevelOfTheory
from molscatter.molecules.molecule import Molecule

LINEAR_DEPENDENCE = 1e-7  # combinations of basis functions with less overlap are dropped
CACHE_SHARE = 0.6  # of the memory that is left; the rest is for each cycle's temporary arrays
# Radial and angular points, where they are fewer than in PySCF's level 1.
DRAFT_POINTS = {"H": (20, 50)} | dict.fromkeys("BCNOF", (30, 110))
SCAN_POINTS = (200, 590)  # it oscillates along the radius; rSCAN and r²SCAN do not


class Grid(Enum):
    """PySCF's level for most functionals, and for meta-GGAs."""

    DRAFT = 1, 1
    """Good enough for a closed shell's orbitals: the energy is second order in their error."""
    SEARCH = 1, 2
    """For comparing states."""
    FINE = 3, 4


class Points(NamedTuple):
    """A `Grid` around one molecule."""

    grids: gen_grid.Grids
    nonlocal_grids: gen_grid.Grids
    quadrature: Quadrature


class Hamiltonian:
    """Starts on the draft grid. `memory` is in bytes."""

    def __init__(self, molecule: Molecule, theory: LevelOfTheory, memory: float) -> None:
        self.theory, self.numbers = theory, molecule.numbers.tolist()
        self.mole = build_mole(molecule, molecule.charge, theory.basis)
        self.mole.max_memory = memory / 1e6
        self.overlap = self.mole.intor_symmetric("int1e_ovlp")
        weights, vectors = np.linalg.eigh(self.overlap)
        independent = weights > LINEAR_DEPENDENCE
        self.orthogonalizer = vectors[:, independent] / np.sqrt(weights[independent])
        self._fit = DensityFit(self.mole, auxiliary_basis(molecule, theory.basis)).build()
        self._solvers = [
            kind(self.mole, theory.functional)
            .set(disp=theory.dispersion)
            .density_fit(with_df=self._fit)
            for kind in (rks.RKS, uks.UKS)
        ]
        self._core = self._solvers[0].get_hcore()
        self._correction, self._offset = np.zeros(()), 0.0
        self.use_grid(Grid.DRAFT)

    def use_grid(self, grid: Grid) -> None:
        is_meta = libxc.is_meta_gga(self.theory.functional)
        grids, nonlocal_grids = gen_grid.Grids(self.mole), gen_grid.Grids(self.mole)
        usual_level, meta_level = grid.value
        grids.level = meta_level if is_meta else usual_level
        if grid is Grid.DRAFT and not is_meta:
            grids.atom_grid = DRAFT_POINTS
        elif grid is Grid.FINE and re.search(r"(?<![r2])scan", self.theory.xc):
            grids.atom_grid = SCAN_POINTS
        # VV10 is smooth, and its cost is the square of its grid's size.
        nonlocal_grids.level = 1 if grid is Grid.FINE else 0
        grids.build(with_non0tab=True, sort_grids=False)
        self._switch_to(Points(grids, nonlocal_grids, Quadrature(spare_bytes=0)))
        if grid is not Grid.FINE:
            self.cache_basis_values()

    def _switch_to(self, points: Points) -> None:
        self.points = points
        for solver in self._solvers:
            solver.set(grids=points.grids, nlcgrids=points.nonlocal_grids, chkfile=None)
            solver.set(_numint=points.quadrature)

    def regrid(self, state: State, grid: Grid) -> State:
        self.use_grid(grid)
        return self.evaluate(state.orbitals, state.electrons)

    @contextmanager
    def imitated_on(self, points: Points, *, coarse: State, fine: State) -> Iterator[None]:
        """A coarser grid, corrected to first order by what one density gives on both.

        Near that density it has almost the fine grid's minimum, at a fraction of the cost.
        """
        own = self.points
        self._switch_to(points)
        density = self.solver(fine.orbitals, fine.electrons).make_rdm1()
        self._correction = fine.fock - coarse.fock
        self._offset = fine.energy - coarse.energy - np.sum(self._correction * density)
        try:
            yield
        finally:
            self._switch_to(own)
            self._correction, self._offset = np.zeros(()), 0.0

    def cache_basis_values(self) -> None:
        """Worth its memory when the grid will be used again."""
        free_megabytes = self.mole.max_memory - lib.current_memory()[0]
        self.points.quadrature.spare_bytes = CACHE_SHARE * 1e6 * free_megabytes

    def guess(self, name: str) -> Array:
        """The orbitals in the field of one of PySCF's starting densities."""
        density = self._solvers[0].get_init_guess(key=name)
        fock = self._core + self._solvers[0].get_veff(dm=density)
        # A faint field turns degenerate orbitals to the axes, so that round-off does not choose.
        with self.mole.with_common_origin(self.mole.atom_coords().mean(axis=0)):
            field = np.tensordot([1e-7, 2e-7, 4e-7], self.mole.intor("int1e_rr")[::4], axes=1)
        return diagonalize(np.asarray(fock + field), self.orthogonalizer)

    def adopt(self, state: State) -> State:
        """The state nearest to one of a neighbouring geometry."""
        inner = self.orthogonalizer.T @ self.overlap @ state.orbitals
        return self.evaluate(
            self.orthogonalizer @ np.linalg.qr(inner, "complete").Q, state.electrons
        )

    def evaluate(self, orbitals: Array, electrons: tuple[int, ...]) -> State:
        energy, fock = self.energy_and_fock(orbitals, electrons)
        canonical = [
            np.hstack([diagonalize(f, c[:, :n]), diagonalize(f, c[:, n:])])
            for c, n, f in zip(orbitals, electrons, fock, strict=True)
        ]
        return State(np.array(canonical), electrons, energy, fock)

    def energy_and_fock(self, orbitals: Array, electrons: tuple[int, ...]) -> tuple[float, Array]:
        solver = self.solver(orbitals, electrons)
        density = solver.make_rdm1()
        potential = solver.get_veff(dm=density)
        energy = solver.energy_tot(density, self._core, potential)
        energy += self._offset + np.sum(self._correction * density)
        fock = np.reshape(self._core + potential, (-1, *self._core.shape))
        return float(energy), fock + self._correction

    def hole_potentials(self, orbitals: Array) -> Array:
        """The Coulomb matrix of each of (basis, count) orbitals, scaled as exact exchange is."""
        densities = np.einsum("bi,ci->ibc", orbitals, orbitals)
        omega, far, near = self.points.quadrature.rsh_and_hybrid_coeff(self.theory.functional)
        coulomb = partial(self._fit.get_jk, densities, with_k=False)
        potentials = near * coulomb()[0]
        if omega:
            potentials += (far - near) * coulomb(omega=omega)[0]
        return potentials

    def solver(self, orbitals: Array, electrons: tuple[int, ...]) -> Any:
        """PySCF's SCF object, holding these orbitals."""
        is_filled = np.arange(orbitals.shape[-1]) < np.array(electrons)[:, None]
        filled = is_filled.astype(float)
        if len(electrons) == 1:
            return self._solvers[0].set(mo_coeff=orbitals[0], mo_occ=2 * filled[0])
        return self._solvers[1].set(mo_coeff=orbitals, mo_occ=filled, nelec=electrons)
