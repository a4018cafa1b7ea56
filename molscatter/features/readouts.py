"""The wavelet fields read at the nuclei: no grid, and a cost linear in the number of atoms."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import pi
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from molscatter.features.batch import Batch
from molscatter.features.descriptor import Descriptor, Labels, label_table, symbols
from molscatter.features.wavelets import amplitude, evaluate_harmonics
from molscatter.geometry import close_pairs


@dataclass(frozen=True)
class Surroundings:
    """The wavelets centred on each atom of a batch, at its neighbours. Padding has no weight."""

    species: Tensor
    """(atoms,), each atom's place among the elements."""
    neighbours: Tensor
    """(atoms, neighbours), indices of atoms."""
    angular: Tensor
    """(atoms, lm, neighbours)."""
    radial: Tensor
    """(atoms, neighbours, scales)."""
    gains: Tensor
    """(lm, scales): what turns `angular` times `radial` into the wavelets."""

    def gather(self, values: Tensor) -> Tensor:
        """(atoms, channels) -> (atoms, neighbours, channels)."""
        return values.index_select(0, self.neighbours.flatten()).unflatten(0, self.neighbours.shape)

    def fields(self, charges: Tensor) -> Tensor:
        """ρ ∗ ψ_lm at each nucleus, for point `charges` (atoms, channels) on the other nuclei.

        Returns (atoms, lm, scales × channels).
        """
        weights = (self.radial[..., None] * self.gather(charges)[:, :, None]).flatten(2)
        return (self.angular @ weights) * self.gains.repeat_interleave(charges.shape[1], dim=1)


@dataclass(frozen=True)
class Readouts(Descriptor):
    """Fields of one channel per element. A molecule's features sum their invariants by element."""

    elements: tuple[int, ...] = (1, 6, 7, 8, 9, 16, 17)
    scales: tuple[float, ...] = tuple(round(0.45 * 2 ** (k / 3), 3) for k in range(8))
    """Å."""
    L: int = 3
    cutoff: float = 6.0
    """Å. The wavelets are tapered to zero here."""
    product_scales: tuple[int, ...] = (1, 3, 5, 7)
    """Which scales enter the summed products. Nearby scales would add many, and little."""

    atoms_per_batch: ClassVar = {"cpu": 600, "cuda": 50_000}

    @property
    def reach(self) -> float:
        return self.cutoff

    @property
    def orders(self) -> list[int]:
        """How many m each l has."""
        return [2 * l + 1 for l in range(self.L + 1)]

    def surroundings(self, batch: Batch) -> Surroundings:
        # A fourth coordinate keeps the molecules apart, so that one search serves them all.
        points = np.column_stack([batch.positions.detach(), batch.owners * 2 * self.cutoff])
        pairs = close_pairs(points, self.cutoff)
        centre, other = np.concatenate([pairs, pairs[:, ::-1]]).T
        order, counts = (
            np.argsort(centre, kind="stable"),
            np.bincount(centre, minlength=len(points)),
        )
        present = np.arange(max(counts.max(), 1)) < counts[:, None]
        table = np.repeat(np.arange(len(points))[:, None], present.shape[1], axis=1)
        table[present] = other[order]

        neighbours = torch.from_numpy(table)
        ends = batch.positions.index_select(0, neighbours.flatten()).view(*table.shape, 3)
        offsets = batch.cast(ends - batch.positions[:, None])
        squares, scales = offsets.square().sum(2, keepdim=True), offsets.new_tensor(self.scales)
        taper = (1 - (squares / self.cutoff**2) ** 3).square()
        taper = taper * batch.cast(torch.from_numpy(present))[..., None]
        gains = [
            amplitude(l) / (2 * pi) ** 1.5 / scales ** (l + 3)
            for l, count in enumerate(self.orders)
            for _ in range(count)
        ]
        return Surroundings(
            species=torch.from_numpy(self.species(batch.numbers)).to(batch.device),
            neighbours=neighbours.to(batch.device),
            angular=evaluate_harmonics(offsets, self.L).mT,
            # The floor spares later products from underflow, which is slow.
            radial=(squares * (-0.5 / scales.square())).clamp(min=-20).exp() * taper,
            gains=torch.stack(gains),
        )

    def element_fields(self, around: Surroundings) -> Tensor:
        """(atoms, lm, scales × elements)."""
        charges = torch.nn.functional.one_hot(around.species, len(self.elements))
        return around.fields(charges.to(around.radial))

    def field_labels(self) -> list[tuple[str, float]]:
        """The element and scale of each field."""
        return [(symbol, scale) for scale in self.scales for symbol in symbols(self.elements)]

    def compute(self, batch: Batch) -> Tensor:
        around = self.surroundings(batch)
        fields = self.element_fields(around)
        chosen = fields[:, :, self._product_columns()].split(self.orders, dim=1)
        rows = torch.cat([fields[:, 0], *map(scalar_products, chosen)], dim=1)
        slots = (
            torch.from_numpy(batch.owners).to(batch.device) * len(self.elements) + around.species
        )
        sums = rows.new_zeros(len(batch.sizes) * len(self.elements), rows.shape[1])
        return sums.index_add(0, slots, rows).view(len(batch.sizes), -1)

    def labels(self) -> Labels:
        fields = self.field_labels()
        pairs = list(combinations_with_replacement([fields[c] for c in self._product_columns()], 2))
        rows = [(name, 1, scale, 0.0, 0, 1.0) for name, scale in fields]
        rows += [
            ("*".join(sorted([first, second])), 1, scale, scale2, l, 2.0)
            for l in range(self.L + 1)
            for (first, scale), (second, scale2) in pairs
        ]
        return label_table([(centre, *row) for centre in symbols(self.elements) for row in rows])

    def _product_columns(self) -> list[int]:
        count = len(self.elements)
        return [
            scale * count + element for scale in self.product_scales for element in range(count)
        ]


def scalar_products(fields: Tensor) -> Tensor:
    """Σ_m f_am f_bm for a ≤ b, which no rotation changes: (atoms, m, n) -> (atoms, n(n + 1)/2)."""
    size = fields.shape[2]
    first, second = torch.triu_indices(size, size, device=fields.device)
    return (fields.mT @ fields).flatten(1).index_select(1, first * size + second)
