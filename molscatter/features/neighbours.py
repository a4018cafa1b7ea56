"""The wavelet fields read at the nuclei: no grid, and a cost linear in the number of atoms."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import pi

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.features.batch import Batch
from molscatter.features.invariants import fields_by_element
from molscatter.scattering.wavelets import evaluate_harmonics


@dataclass(frozen=True)
class NeighbourList:
    """The wavelets centred on each atom of a batch, at its neighbours. Padding has no weight.

    The atoms are sorted by element. Each l lacks its constant `amplitude`, which would only make
    the higher ones too small for a regressor to notice.
    """

    molecules: int
    counts: list[int]
    """The atoms of each element."""
    owners: Tensor
    """(atoms,), each atom's molecule."""
    species: Tensor
    """(atoms,), each atom's index among the elements."""
    neighbours: Tensor
    """(atoms, neighbours), indices of atoms."""
    angular: Tensor
    """(atoms, lm, neighbours)."""
    radial: Tensor
    """(atoms, neighbours, scales)."""
    gains: Tensor
    """(lm, scales): what turns `angular` times `radial` into the wavelets."""

    @classmethod
    def of(
        cls,
        batch: Batch,
        species: NDArray[np.intp],
        elements: int,
        scales: Sequence[float],
        L: int,
        cutoff: float,
    ) -> "NeighbourList":
        """The list of a batch's atoms.

        Args:
            batch: The molecules.
            species: Each atom's index among the elements, (atoms,).
            elements: How many there are.
            scales: The wavelets' widths, Å.
            L: The highest degree l.
            cutoff: Å. The wavelets are tapered to zero here.
        """
        rank = np.argsort(species, kind="stable")
        pairs = np.argsort(rank)[batch.pairs(cutoff)]
        centre, other = np.concatenate([pairs, pairs[:, ::-1]]).T
        counts = np.bincount(centre, minlength=len(rank))
        present = np.arange(counts.max(initial=1)) < counts[:, None]
        table = np.repeat(np.arange(len(rank))[:, None], present.shape[1], axis=1)
        table[present] = other[np.argsort(centre, kind="stable")]

        neighbours = torch.from_numpy(table)
        positions = batch.positions[torch.from_numpy(rank)]
        ends = positions.index_select(0, neighbours.flatten()).view(*table.shape, 3)
        offsets = batch.cast(ends - positions[:, None])
        squares = offsets.square().sum(2, keepdim=True)
        widths = offsets.new_tensor(scales)
        taper = (1 - (squares / cutoff**2) ** 3).square()
        taper = taper * batch.cast(torch.from_numpy(present))[..., None]
        degrees = offsets.new_tensor([l for l in range(L + 1) for _ in range(2 * l + 1)])
        return cls(
            molecules=len(batch.sizes),
            counts=np.bincount(species, minlength=elements).tolist(),
            owners=torch.from_numpy(batch.owners[rank]).to(batch.device),
            species=torch.from_numpy(species[rank]).to(batch.device),
            neighbours=neighbours.to(batch.device),
            angular=evaluate_harmonics(offsets, L).mT,
            # The floor spares later products from underflow, which is slow.
            radial=(squares * (-0.5 / widths.square())).clamp(min=-25).exp() * taper,
            gains=widths ** -(degrees[:, None] + 3) / (2 * pi) ** 1.5,
        )

    def total(self, values: Tensor) -> Tensor:
        """(atoms, ...) -> (molecules, ...)."""
        return values.new_zeros(self.molecules, *values.shape[1:]).index_add(0, self.owners, values)

    def gather(self, values: Tensor) -> Tensor:
        """(atoms, channels) -> (atoms, neighbours, channels)."""
        return values.index_select(0, self.neighbours.flatten()).unflatten(0, self.neighbours.shape)

    def fields(self, charges: Tensor) -> Tensor:
        """ρ ∗ ψ_lm at each nucleus, for point `charges` (atoms, channels) on the other nuclei.

        Returns (atoms, lm, channels × scales).
        """
        weights = (self.gather(charges)[..., None] * self.radial[:, :, None]).flatten(2)
        return (self.angular @ weights) * self.gains.repeat(1, charges.shape[1])

    def element_fields(self, fuse: bool = False) -> Tensor:
        """The fields of one channel for each element, in which each of its atoms weighs 1."""
        gains = self.gains.repeat(1, len(self.counts))
        species = self.species[self.neighbours]
        return fields_by_element(self.angular, self.radial, species, gains=gains, fuse=fuse)
