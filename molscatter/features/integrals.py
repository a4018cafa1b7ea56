"""Scattering coefficients of a molecule's Gaussian density: Σ_voxels U^q, at orders 0 to 2."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from math import hypot, prod, sqrt
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from molscatter.errors import MolscatterError, unknown
from molscatter.features.batch import Batch
from molscatter.features.channels import CHANNELS, bond_sources
from molscatter.features.descriptor import Labels, OnGrids, label_table, symbols
from molscatter.features.fields import moduli_of_gaussians
from molscatter.features.readouts import Readouts
from molscatter.molecules.shells import electron_counts
from molscatter.scattering.convolution import Wavelets
from molscatter.scattering.grid import REACH, Box, Grid, align, box_of
from molscatter.scattering.precision import flushing_denormals

MAX_VALUES = 6e7  # in one stack of fields, or of planes; about 3 GB in all
MAX_NODES = 1500  # along one axis, whose filters take a time that grows as the cube

Moduli = Callable[[float, int, Grid], Iterator[Tensor]]
"""Gives a density's U_0 to U_l at a scale, on a grid."""


@dataclass(frozen=True)
class Integrals(OnGrids):
    """Features are ordered by channel, then order 0 by q, then Kymatio's (path, l, q)."""

    kind = "Integrals"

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

    known_channels: ClassVar[tuple[str, ...]] = CHANNELS

    def __post_init__(self) -> None:
        if min(self.J, self.L) < 0 or self.max_order not in (0, 1, 2):
            raise MolscatterError("J and L must be at least 0, and max_order 0, 1 or 2")
        if not self.powers or min(self.powers) <= 0:
            raise MolscatterError("the powers q must be positive")
        for channel in set(self.channels).difference(self.known_channels):
            raise unknown("channel", channel, self.known_channels)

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

    def sources(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Centres (molecules, sources, 3) in voxels, and weights (molecules, sources, channels)."""
        numbers, counts = batch.numbers, electron_counts(batch.numbers)
        columns = [counts.get(name, 0 * numbers) for name in self.channels]
        if self.elements:
            columns += list(self.species(numbers) == np.arange(len(self.elements))[:, None])
        atoms, present = batch.padded_atoms()
        centres = align(batch.positions[torch.from_numpy(atoms)], present)
        weights = torch.from_numpy(np.stack(columns, 1, dtype=float)[atoms] * present[..., None])
        if "bond" in self.channels:
            molecules = zip(numbers[atoms], centres, batch.sizes, strict=True)
            bonds = [bond_sources(own[:size], points[:size]) for own, points, size in molecules]
            midpoints, strengths = (
                pad_sequence([*part], True) for part in zip(*bonds, strict=True)
            )
            channel = torch.eye(len(columns))[self.channels.index("bond")]
            centres = torch.cat([centres, midpoints], 1)
            weights = torch.cat([weights, strengths[..., None] * channel], 1)
        return centres / self.voxel, weights

    def _scatter(self, batch: Batch) -> Tensor:
        centres, weights = self.sources(batch)
        centres = centres.flip(2)  # z longest: the planes are small, and few atoms reach each
        box, centres, weights = box_of(centres, 1.0), batch.cast(centres), batch.cast(weights).mT

        def moduli(scale: float, max_degree: int, grid: Grid) -> Iterator[Tensor]:
            return moduli_of_gaussians(centres, weights, self.sigma, scale, max_degree, grid.nodes)

        grid = self._grid(box, self.sigma, 1.3, centres)
        refuse_too_large(grid, *weights.shape[1:])
        order_0 = grid.integrals(next(moduli(0.0, 0, grid)), self.powers)
        present = weights.detach().any(dim=2, keepdim=True)
        return (self._cascade(order_0, moduli, box) * present).flatten(1)

    @flushing_denormals()
    def _cascade(self, order_0: Tensor, moduli: Moduli, box: Box) -> Tensor:
        """(batch, channels, features)."""
        first, second = [order_0], []
        for j, scale in enumerate(self.scales):
            width = hypot(scale, self.sigma)
            grid = self._grid(box, width, 1.0, order_0)
            outer = self.scales[j + 1 :] if self.max_order == 2 else []
            targets = [self._grid(box, hypot(width, s), 1.25, order_0) for s in outer]
            banks = list(Wavelets.chain(grid, targets, outer, self.L))
            rows: list[list[Tensor]] = [[] for _ in banks]
            for l, field in enumerate(moduli(scale, self.L, grid)):
                first.append(grid.integrals(field, self.powers))
                for bank, target, row in zip(banks, targets, rows, strict=True):
                    field = bank.reduce(field)
                    row.append(target.integrals(bank.modulus(field, l), self.powers))
            second += [block for row in rows for block in row]
        return torch.cat(first + second, dim=2)

    def _grid(self, box: Box, width: float, slack: float, like: Tensor) -> Grid:
        # At coarse scales atoms overlap, and the modulus has more kinks for its width.
        refinement = (sqrt(2) * self.sigma / width) ** 0.2
        return Grid.around(box, width, self.spacing * slack * refinement, like)


KYMATIO_QM7 = Integrals()
ORDER_1 = Integrals(max_order=1)
ELEMENTS = Integrals(
    elements=Readouts.elements,
    channels=("valence", "bond"),
    scales_per_octave=2,
    max_order=1,
    powers=(1.0, 2.0, 3.0),
    spacing=0.5,
)


def refuse_too_large(grid: Grid, channels: int, planes: int) -> None:
    values = prod(grid.shape[1:]) * max(grid.shape[0] * channels, planes)
    if values > MAX_VALUES or max(grid.shape) > MAX_NODES:
        raise MolscatterError(
            f"a molecule needs a grid of {'×'.join(map(str, grid.shape))} points, too many for "
            "whole-space integrals; use the preset 'readout', which needs no grid"
        )
