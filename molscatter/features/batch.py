"""Molecules as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from molscatter.geometry import Structure, close_pairs


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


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

    @classmethod
    def of(
        cls,
        structures: Sequence[Structure],
        device: torch.device | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> "Batch":
        return cls(
            np.concatenate([s.numbers for s in structures], dtype=np.int64),
            torch.from_numpy(np.concatenate([s.positions for s in structures], dtype=np.float64)),
            [len(s.numbers) for s in structures],
            device or best_device(),
            dtype,
        )

    @property
    def owners(self) -> NDArray[np.int64]:
        """Each atom's molecule."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def molecules(self) -> list[tuple[NDArray[np.int64], Tensor]]:
        numbers = np.split(self.numbers, np.cumsum(self.sizes)[:-1])
        return list(zip(numbers, self.positions.split(self.sizes), strict=True))

    def pairs(self, radius: float) -> NDArray[np.intp]:
        """(pairs, 2): the atoms of one molecule within `radius` of each other."""
        # A fourth coordinate keeps the molecules apart, so that one search serves them all.
        points = np.column_stack([self.positions.detach(), self.owners * 2 * radius])
        return close_pairs(points, radius)

    def fragments(self, gap: float) -> tuple["Batch", Tensor]:
        """The parts that lie more than `gap` apart, as molecules, and the molecule of each."""
        pairs, count = self.pairs(gap), len(self.numbers)
        graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
        parts = connected_components(graph, directed=False)[1]
        order, sizes = np.argsort(parts, kind="stable"), np.bincount(parts)
        owners = torch.from_numpy(self.owners[order][np.cumsum(sizes) - 1]).to(self.device)
        atoms = self.numbers[order], self.positions[torch.from_numpy(order)]
        return Batch(*atoms, sizes.tolist(), self.device, self.dtype), owners

    def cast(self, values: Tensor) -> Tensor:
        return values.to(self.device, self.dtype)
