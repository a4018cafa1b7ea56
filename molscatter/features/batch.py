"""Molecules as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.density import Density, density_of
from molscatter.molecules.geometry import Structure, close_pairs
from molscatter.scattering.devices import best_device as best_device
from molscatter.scattering.precision import flushing_denormals as flushing_denormals


@dataclass(frozen=True)
class Batch:
    """The atoms of several molecules along one axis. Features are differentiable in `positions`."""

    numbers: NDArray[np.int64]
    positions: Tensor
    """(atoms, 3), Å, float64, on the CPU."""
    sizes: list[int]
    """Atoms in each molecule."""
    device: torch.device
    dtype: torch.dtype
    """Where, and how precisely, features are computed."""
    density: Density | None = None
    """Of all the atoms, if every molecule brought one."""

    @classmethod
    def of(
        cls,
        structures: Sequence[Structure],
        device: torch.device | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> "Batch":
        densities = [density for s in structures if (density := density_of(s))]
        return cls(
            np.concatenate([s.numbers for s in structures], dtype=np.int64),
            torch.from_numpy(np.concatenate([s.positions for s in structures], dtype=np.float64)),
            [len(s.numbers) for s in structures],
            device or best_device(),
            dtype,
            Density.joined(densities) if len(densities) == len(structures) else None,
        )

    @property
    def owners(self) -> NDArray[np.int64]:
        """Each atom's molecule."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def molecules(self) -> list[tuple[NDArray[np.int64], Tensor]]:
        numbers = np.split(self.numbers, np.cumsum(self.sizes)[:-1])
        return list(zip(numbers, self.positions.split(self.sizes), strict=True))

    def padded_atoms(self) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """(molecules, most): each one's atoms, with the last repeated; and which are no repeats."""
        sizes, places = np.array(self.sizes)[:, None], np.arange(max(self.sizes))
        return sizes.cumsum(0) - sizes + np.minimum(places, sizes - 1), places < sizes

    def pairs(self, radius: float) -> NDArray[np.intp]:
        """(pairs, 2): the atoms of one molecule within `radius` of each other."""
        # A fourth coordinate keeps the molecules apart, so that one search serves them all.
        points = np.column_stack([self.positions.detach(), self.owners * 2 * radius])
        return close_pairs(points, radius)

    def fragments(self, gap: float) -> tuple["Batch", Tensor]:
        """The parts that lie more than `gap` apart, as molecules, and the molecule of each."""
        points, starts = self.positions.detach().numpy(), np.cumsum(self.sizes) - self.sizes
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
        if len(parts := chunks(self.sizes, atoms)) == 1:
            return [self]
        edges = np.cumsum([0, *self.sizes])
        return [
            self._of_atoms(np.arange(edges[p.start], edges[p.stop]), self.sizes[p]) for p in parts
        ]

    def _of_atoms(self, atoms: NDArray[np.intp], sizes: list[int]) -> "Batch":
        positions = self.positions[torch.from_numpy(atoms)]
        density = self.density and self.density.of_atoms(atoms)
        return Batch(self.numbers[atoms], positions, sizes, self.device, self.dtype, density)

    def cast(self, values: Tensor) -> Tensor:
        return values.to(self.device, self.dtype)


def chunks(sizes: Sequence[int] | NDArray[np.integer], budget: int) -> list[slice]:
    """Consecutive slices whose sizes add up to about `budget`, of at least one item each."""
    bins = (np.cumsum(sizes) - sizes) // budget
    starts = np.flatnonzero(np.diff(bins, prepend=-1)).tolist()
    return list(map(slice, starts, [*starts[1:], len(sizes)]))
