"""A few interacting electrons between two walls in one dimension, solved exactly. Atomic units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pyscf.fci import direct_spin1

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats
from molscatter.operators.cosines import centres

WAVES = 32  # of the empty box, in which the orbitals are expanded
QUADRATURE = 128  # points
MAX_ELECTRONS = 4


@dataclass(frozen=True)
class Box:
    """Electrons that repel as `repulsion` / √(1 + r²), in their lowest spin.

    Attributes:
        electrons: How many.
        length: Between the walls, in bohr.
        repulsion: 0 makes them independent.
        orbitals: The lowest of each potential. The state is a sum of all their determinants.
    """

    electrons: int = 3
    length: float = 8.0
    repulsion: float = 1.0
    orbitals: int = 12

    def __post_init__(self) -> None:
        if not 1 <= self.electrons <= MAX_ELECTRONS or not self.electrons <= self.orbitals <= WAVES:
            raise MolscatterError(
                f"give 1 to {MAX_ELECTRONS} electrons, and from as many to {WAVES} orbitals"
            )
        if not 0 < self.length < np.inf:
            raise MolscatterError(f"the length must be above 0 and finite, not {self.length}")

    def points(self, count: int) -> Floats:
        """The centres of that many cells, in bohr."""
        return self.length * centres(count).numpy()

    def wells(self, count: int, seed: int = 0) -> "Wells":
        """That many random potentials, each like three soft nuclei."""
        low, high = [0.5, 0.25 * self.length, 0.6], [1.5, 0.75 * self.length, 1.0]
        drawn = np.random.default_rng(seed).uniform(low, high, size=(count, 3, 3))
        return Wells(self, *np.moveaxis(drawn, 2, 0))

    def ground_state(self, potential: Floats) -> tuple[float, Floats]:
        """The energy, and the density matrix in the box's sines, for v at `QUADRATURE` points."""
        if potential.shape != (QUADRATURE,) or not np.isfinite(potential).all():
            raise MolscatterError(f"the potential must be {QUADRATURE} finite numbers")
        x, step = self.points(QUADRATURE), self.length / QUADRATURE
        sines = self._sines(QUADRATURE)
        kinetic = np.diag((np.pi / self.length * np.arange(1, WAVES + 1)) ** 2 / 2)
        levels, vectors = np.linalg.eigh(kinetic + sines * potential @ sines.T * step)
        vectors = vectors[:, : self.orbitals]
        orbitals = vectors.T @ sines
        pairs = (orbitals[:, None] * orbitals).reshape(-1, QUADRATURE) * step
        integrals = pairs @ (self.repulsion / np.hypot(1, x[:, None] - x)) @ pairs.T

        spins = (self.electrons + 1) // 2, self.electrons // 2
        solver = direct_spin1.FCI().set(verbose=0, conv_tol=1e-11, pspace_size=60, max_cycle=300)
        energy, state = solver.kernel(
            np.diag(levels[: self.orbitals]), integrals, len(orbitals), spins
        )
        if not np.all(solver.converged):
            raise MolscatterError("the ground state did not converge; it may be nearly degenerate")
        return float(energy), vectors @ solver.make_rdm1(state, self.orbitals, spins) @ vectors.T

    def density(self, matrices: Floats, count: int) -> Floats:
        """Of density matrices (..., sines, sines), at that many points: (..., points), per bohr."""
        sines = self._sines(count)
        return (matrices @ sines * sines).sum(-2)

    def _sines(self, count: int) -> Floats:
        phases = np.pi * np.outer(np.arange(1, WAVES + 1), self.points(count) / self.length)
        return np.sqrt(2 / self.length) * np.sin(phases)


@dataclass(frozen=True, eq=False)
class Wells:
    """Potentials that are sums of Gaussian wells. Each array is (potentials, wells)."""

    box: Box
    depths: Floats
    places: Floats
    widths: Floats

    def potentials(self, count: int) -> Floats:
        """At that many points: (potentials, points), in hartree."""
        distances = (self.box.points(count)[:, None, None] - self.places) / self.widths
        return -(self.depths * np.exp(-(distances**2) / 2)).sum(2).T

    def densities(self, count: int) -> Floats:
        """Of their ground states, likewise. They are solved once, for all grids."""
        return self.box.density(self._matrices, count)

    @cached_property
    def _matrices(self) -> Floats:
        return np.array([self.box.ground_state(v)[1] for v in self.potentials(QUADRATURE)])
