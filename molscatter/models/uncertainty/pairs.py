"""Pairs of nearby atoms as flat NumPy arrays, which are quick even for one small molecule."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from ase.data import covalent_radii
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from molscatter.features.batch import Batch
from molscatter.models.arrays import Floats, Rows


@dataclass(frozen=True)
class Pairs:
    """Each pair appears in both orders, and the pairs are sorted by `centre`."""

    atoms: int
    centre: Rows
    other: Rows
    lengths: Floats
    """(pairs,), Å."""
    stretches: Floats
    """(pairs,), the lengths over the sum of the two covalent radii."""
    directions: Floats
    """(pairs, 3), unit vectors from `centre` to `other`."""

    @classmethod
    def of(cls, batch: Batch, cutoff: float) -> "Pairs":
        found = batch.pairs(cutoff)
        both = np.concatenate([found, found[:, ::-1]])
        centre, other = both[np.argsort(both[:, 0], kind="stable")].T
        positions = batch.positions.numpy()
        offsets = positions.take(other, axis=0) - positions.take(centre, axis=0)
        lengths = np.sqrt(np.einsum("px,px->p", offsets, offsets))
        radii = covalent_radii[batch.numbers]
        return cls(
            atoms=len(positions),
            centre=centre,
            other=other,
            lengths=lengths,
            stretches=lengths / (radii[centre] + radii[other]),
            directions=offsets / lengths[:, None],
        )

    def where(self, kept: NDArray[np.bool_]) -> "Pairs":
        return Pairs(
            atoms=self.atoms,
            centre=self.centre[kept],
            other=self.other[kept],
            lengths=self.lengths[kept],
            stretches=self.stretches[kept],
            directions=self.directions[kept],
        )

    @cached_property
    def counts(self) -> Rows:
        """(atoms,), the pairs of each centre."""
        return np.bincount(self.centre, minlength=self.atoms)

    @cached_property
    def starts(self) -> Rows:
        """(atoms + 1,), where each centre's pairs begin."""
        return np.concatenate([[0], self.counts.cumsum()])

    def total(self, values: Floats) -> Floats:
        """(pairs, columns) -> (atoms, columns), summed for each centre."""
        return self._sums @ values

    @cached_property
    def _sums(self) -> csr_array:
        pairs = len(self.centre)
        return csr_array((np.ones(pairs), np.arange(pairs), self.starts), (self.atoms, pairs))

    def adjacency(self) -> csr_array:
        """(atoms, atoms), 1 for each pair."""
        entries = np.ones(len(self.other)), np.ascontiguousarray(self.other), self.starts
        return csr_array(entries, shape=(self.atoms, self.atoms))

    def components(self) -> NDArray[np.int32]:
        """(atoms,), a number shared by the atoms that a chain of pairs connects."""
        # The graph is symmetric, so its strong components are the same, and quicker to find.
        return connected_components(self.adjacency(), connection="strong")[1]
