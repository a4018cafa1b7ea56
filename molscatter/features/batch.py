"""Molecules as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.density import Density, density_of
from molscatter.molecules.batches import batches_by_atoms
from molscatter.molecules.geometry import Structure, close_pairs
from molscatter.scattering.devices import best_device


@dataclass(frozen=True)
class Batch:
    """The atoms of several molecules along one axis. Features are differentiable in `positions`.

    Attributes:
        numbers: Atomic numbers, (atoms,).
        positions: (atoms, 3), Å, float64, on the CPU.
        sizes: The number of atoms in each molecule.
        device: Where features are computed.
        dtype: Their precision.
        density: That of all the atoms, if every molecule brought one.
    """

    numbers: NDArray[np.int64]
    positions: Tensor
    sizes: list[int]
    device: torch.device
    dtype: torch.dtype
    density: Density | None = None

    @classmethod
    def of(
        cls,
        structures: Sequence[Structure],
        device: torch.device | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> "Batch":
        """The batch of those molecules, by default on `best_device()`."""
        densities = [density for density in map(density_of, structures) if density]
        positions = np.concatenate([s.positions for s in structures], dtype=np.float64)
        return cls(
            numbers=np.concatenate([s.numbers for s in structures], dtype=np.int64),
            positions=torch.from_numpy(positions),
            sizes=[len(s.numbers) for s in structures],
            device=device or best_device(),
            dtype=dtype,
            density=Density.joined(densities) if len(densities) == len(structures) else None,
        )

    @property
    def owners(self) -> NDArray[np.int64]:
        """Each atom's molecule."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def molecules(self) -> list[tuple[NDArray[np.int64], Tensor]]:
        """Each molecule's atomic numbers and positions."""
        numbers = np.split(self.numbers, np.cumsum(self.sizes)[:-1])
        return list(zip(numbers, self.positions.split(self.sizes), strict=True))

    def padded_atoms(self) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """(molecules, most): each one's atoms, with the last repeated; and which are no repeats."""
        sizes = np.array(self.sizes)[:, None]
        slots = np.arange(max(self.sizes))
        return sizes.cumsum(0) - sizes + np.minimum(slots, sizes - 1), slots < sizes

    def pairs(self, radius: float) -> NDArray[np.intp]:
        """(pairs, 2): the atoms of one molecule within `radius` of each other."""
        # A fourth coordinate keeps the molecules apart, so that one search serves them all.
        points = np.column_stack([self.positions.detach(), self.owners * 2 * radius])
        return close_pairs(points, radius)

    def fragments(self, gap: float) -> tuple["Batch", Tensor]:
        """The parts that lie more than `gap` apart, as molecules, and the molecule of each."""
        points = self.positions.detach().numpy()
        starts = np.cumsum(self.sizes) - self.sizes
        spans = np.maximum.reduceat(points, starts) - np.minimum.reduceat(points, starts)
        if np.linalg.norm(spans, axis=1).max() <= gap:
            return self, torch.arange(len(self.sizes), device=self.device)

        from scipy.sparse import coo_array  # slow to import
        from scipy.sparse.csgraph import connected_components

        pairs, count = self.pairs(gap), len(self.numbers)
        graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
        parts = connected_components(graph, directed=False)[1]
        order, sizes = np.argsort(parts, kind="stable"), np.bincount(parts)
        owners = torch.from_numpy(self.owners[order][np.cumsum(sizes) - 1]).to(self.device)
        return self._of_atoms(order, sizes.tolist()), owners

    def split(self, atoms: int) -> list["Batch"]:
        """Consecutive molecules, about that many atoms at a time."""
        parts = chunks(self.sizes, atoms)
        if len(parts) == 1:
            return [self]
        edges = np.cumsum([0, *self.sizes])
        return [
            self._of_atoms(np.arange(edges[p.start], edges[p.stop]), self.sizes[p]) for p in parts
        ]

    def _of_atoms(self, atoms: NDArray[np.intp], sizes: list[int]) -> "Batch":
        positions = self.positions[torch.from_numpy(atoms)]
        density = self.density and self.density.of_atoms(atoms)
        return replace(
            self, numbers=self.numbers[atoms], positions=positions, sizes=sizes, density=density
        )

    def cast(self, values: Tensor) -> Tensor:
        """The values on the batch's device and in its precision."""
        return values.to(self.device, self.dtype)


def chunks(sizes: Sequence[int] | NDArray[np.integer], budget: int) -> list[slice]:
    """`batches_by_atoms` as slices, for arrays: the sizes in each add up to about `budget`."""
    batches = batches_by_atoms(range(len(sizes)), budget, size=lambda index: int(sizes[index]))
    return [slice(batch[0], batch[-1] + 1) for batch in batches]
