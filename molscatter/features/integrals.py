"""Scattering coefficients of a molecule's Gaussian density: Σ_voxels U^q, at orders 0 to 2."""

from dataclasses import dataclass
from itertools import combinations
from math import hypot, prod, sqrt
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError, unknown
from molscatter.features.batch import Batch
from molscatter.features.channels import CHANNELS, bond_sources, electron_counts
from molscatter.features.descriptor import Descriptor, Labels, label_table, symbols
from molscatter.features.fields import GridWavelets, moduli_of_gaussians, modulus
from molscatter.features.grid import REACH, Grid, align

MAX_VALUES = 6e7  # in one stack of fields, or of planes; about 3 GB in all


@dataclass(frozen=True)
class Integrals(Descriptor):
    """Features are ordered by channel, then order 0 by q, then Kymatio's (path, l, q)."""

    J: int = 2
    L: int = 3
    powers: tuple[float, ...] = (0.5, 1.0, 2.0, 3.0)
    max_order: int = 2
    channels: tuple[str, ...] = ("nuclear", "valence", "core")
    scales_per_octave: int = 1
    sigma: float = 2.0
    """The width of each atom's Gaussian, and the finest scale, in voxels."""
    voxel: float = 0.1126
    """Å. It sets only the unit of length: no grid has this spacing."""
    spacing: float = 0.42
    """The quadrature's step, in widths of the finest field."""

    atoms_per_batch: ClassVar = {"cpu": 1, "cuda": 4000}

    def __post_init__(self) -> None:
        if min(self.J, self.L) < 0 or self.max_order not in (0, 1, 2):
            raise MolscatterError("J and L must be at least 0, and max_order 0, 1 or 2")
        if not self.powers or min(self.powers) <= 0:
            raise MolscatterError("the powers q must be positive")
        for channel in set(self.channels).difference(CHANNELS):
            raise unknown("channel", channel, CHANNELS)

    @property
    def scales(self) -> list[float]:
        count = self.J * self.scales_per_octave + 1 if self.max_order else 0
        return [self.sigma * 2 ** (j / self.scales_per_octave) for j in range(count)]

    def labels(self) -> Labels:
        scales, degrees = [s * self.voxel for s in self.scales], range(self.L + 1)
        paths = [(0, 0.0, 0.0, 0)] + [(1, s, 0.0, l) for s in scales for l in degrees]
        if self.max_order == 2:
            paths += [(2, *pair, l) for pair in combinations(scales, 2) for l in degrees]
        names = [*self.channels, *symbols(self.elements)]
        return label_table(
            [("", name, *path, q) for name in names for path in paths for q in self.powers]
        )

    @property
    def reach(self) -> float:
        return 2 * REACH * self.widest * self.voxel

    @property
    def widest(self) -> float:
        """The width of the smoothest field, in voxels."""
        return hypot(self.sigma, *self.scales[-self.max_order :])

    def sources(self, numbers: NDArray[np.int64], positions: Tensor) -> tuple[Tensor, Tensor]:
        """One molecule's Gaussians: centres (sources, 3) in voxels, weights (sources, channels)."""
        counts = electron_counts(numbers)
        columns = [counts.get(name, 0 * numbers) for name in self.channels]
        if self.elements:
            columns += list(self.species(numbers) == np.arange(len(self.elements))[:, None])
        centres, weights = align(positions), torch.from_numpy(np.stack(columns, 1, dtype=float))
        if "bond" in self.channels:
            midpoints, strengths = bond_sources(numbers, centres)
            channel = torch.eye(len(columns))[self.channels.index("bond")]
            centres = torch.cat([centres, midpoints])
            weights = torch.cat([weights, strengths[:, None] * channel])
        return centres / self.voxel, weights

    def compute(self, batch: Batch) -> Tensor:
        molecules = [self.sources(*molecule) for molecule in batch.molecules()]
        most = max(len(centres) for centres, _ in molecules)
        # Padding repeats a source with no weight, so that it does not change the grid.
        centres = torch.stack([c[torch.arange(most).clamp(max=len(c) - 1)] for c, _ in molecules])
        weights = torch.nn.utils.rnn.pad_sequence([w for _, w in molecules], batch_first=True)
        # Gaussian tails underflow, which is slow on many CPUs. The mode must not outlive this
        # call: under it, SciPy's KDTree recurses until it crashes.
        torch.set_flush_denormal(True)
        try:
            return self._scatter(batch.cast(centres), batch.cast(weights).mT)
        finally:
            torch.set_flush_denormal(False)

    def _scatter(self, centres: Tensor, weights: Tensor) -> Tensor:
        grid = self._grid(centres, self.sigma, 1.3)
        _refuse_too_large(grid, weights)
        (density,) = moduli_of_gaussians(centres, weights, self.sigma, 0.0, 0, grid)
        blocks, second_order = [grid.integrals(density, self.powers)], []
        for j, scale in enumerate(self.scales):
            coarser = self.scales[j + 1 :] if self.max_order == 2 else []
            first, second = self._paths_from(centres, weights, scale, coarser)
            blocks += first
            second_order += second
        present = weights.detach().any(dim=2, keepdim=True)
        return (torch.cat(blocks + second_order, dim=2) * present).flatten(1)

    def _paths_from(
        self, centres: Tensor, weights: Tensor, scale: float, coarser: list[float]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The integrals at `scale` by l, and those of order 2 by coarser scale and l."""
        width = hypot(scale, self.sigma)
        grid = self._grid(centres, width, 1.0)
        banks = []
        if coarser:
            # All the coarser wavelets begin with the same smoothing. Done once, it leaves them a
            # grid that is several times smaller.
            shared = coarser[0] / sqrt(2)
            middle = Grid.around(centres, hypot(width, shared), 1.1 * self.spacing)
            smoothing = GridWavelets(grid, middle, shared, 0)
            for outer in coarser:
                target = self._grid(centres, hypot(width, outer), 1.25)
                banks.append(GridWavelets(middle, target, outer, self.L, done=shared))
        first: list[Tensor] = []
        second: list[list[Tensor]] = [[] for _ in banks]
        fields = moduli_of_gaussians(centres, weights, self.sigma, scale, self.L, grid)
        for l, field in enumerate(fields):
            first.append(grid.integrals(field, self.powers))
            if banks:
                (smooth,) = smoothing.convolve(field, 0)
            for bank, row in zip(banks, second, strict=True):
                row.append(bank.target.integrals(modulus(bank.convolve(smooth, l)), self.powers))
        return first, [block for row in second for block in row]

    def _grid(self, centres: Tensor, width: float, slack: float) -> Grid:
        # At coarse scales atoms overlap, and the modulus has more kinks for its width.
        refinement = (sqrt(2) * self.sigma / width) ** 0.2
        return Grid.around(centres, width, self.spacing * slack * refinement)


def _refuse_too_large(grid: Grid, weights: Tensor) -> None:
    _, channels, sources = weights.shape
    if prod(grid.shape[1:]) * max(grid.shape[0] * channels, sources) > MAX_VALUES:
        raise MolscatterError(
            f"a molecule needs a grid of {'×'.join(map(str, grid.shape))} points, too many for "
            "whole-space integrals; use the preset 'readout', which needs no grid"
        )
