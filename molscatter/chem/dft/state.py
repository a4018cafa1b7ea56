"""A Slater determinant with its energy and Fock matrices. Atomic units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from molscatter.chem.dft.fock import Array

SMALLEST_GAP = 0.05  # stands in for smaller orbital gaps where they divide


@dataclass(frozen=True)
class State:
    """Arrays lead with the spin channel: one if restricted, else two. Occupied orbitals are first.

    The Fock matrix is diagonal among the occupied orbitals, and among the empty ones.
    """

    orbitals: Array
    """(channels, basis, orbitals)."""
    electrons: tuple[int, ...]
    """The occupied orbitals in each channel."""
    energy: float
    fock: Array
    """(channels, basis, basis)."""

    @property
    def multiplicity(self) -> int:
        return self.electrons[0] - self.electrons[-1] + 1

    @cached_property
    def orbital_energies(self) -> Array:
        """Orbital energies, (channels, orbitals)."""
        return np.einsum("sbi,sbi->si", self.orbitals, self.fock @ self.orbitals)

    @cached_property
    def gaps(self) -> Array:
        """ε_a − ε_i for each rotation of an occupied orbital i into an empty one a."""
        channels = zip(self.orbital_energies, self.electrons, strict=True)
        return np.concatenate([np.subtract.outer(e[n:], e[:n]).ravel() for e, n in channels])

    @cached_property
    def gradient(self) -> Array:
        return rotation_gradient(self.orbitals, self.electrons, self.fock)

    @property
    def residual(self) -> float:
        """A second-order estimate of how far the energy lies above the converged one."""
        curvature = np.maximum(self.gaps, SMALLEST_GAP)
        return 2 / len(self.electrons) * float(np.sum(self.gradient**2 / curvature))

    def unrestricted(self) -> "State":
        both = [0, -1]
        electrons = self.electrons[0], self.electrons[-1]
        return State(self.orbitals[both], electrons, self.energy, self.fock[both])

    def rotated(self, angles: Array) -> Array:
        """The orbitals after the rotations `angles`, which are ordered as `gaps`."""
        size, turned = self.orbitals.shape[-1], []
        for orbitals, count in zip(self.orbitals, self.electrons, strict=True):
            own, angles = np.split(angles, [count * (size - count)])
            generator = np.zeros((size, size))
            generator[count:, :count] = own.reshape(size - count, count)
            turned.append(orbitals @ scipy.linalg.expm(generator - generator.T))
        return np.array(turned)


def rotation_gradient(orbitals: Array, electrons: tuple[int, ...], fock: Array) -> Array:
    """F_ai, which vanishes at self-consistency."""
    channels = zip(orbitals, electrons, fock, strict=True)
    return np.concatenate([(c[:, n:].T @ f @ c[:, :n]).ravel() for c, n, f in channels])


def diagonalize(fock: Array, space: Array) -> Array:
    """The eigenvectors of `fock` within the orthonormal columns of `space`, lowest first."""
    return space @ np.linalg.eigh(space.swapaxes(-1, -2) @ fock @ space)[1]
