"""Scattering coefficients of a molecule's Gaussian density: Σ_voxels U^q, at orders 0 to 2."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import hypot, prod, sqrt
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.features.channels import CHANNELS, bond_sources, check_channels
from molscatter.features.descriptor import Labels, OnGrids, label_table, symbols
from molscatter.features.fields import moduli_of_gaussians
from molscatter.features.frames import across_ties, align, check_frame
from molscatter.features.readouts import Readouts
from molscatter.molecules.geometry import Structure
from molscatter.molecules.shells import electron_counts
from molscatter.scattering.cascade import Cascade
from molscatter.scattering.convolution import Wavelets
from molscatter.scattering.grid import REACH, Box, Grid, box_of
from molscatter.scattering.precision import flushing_denormals
from molscatter.scattering.wavelets import Harmonic, HarmonicPath, harmonic_paths

MAX_VALUES = 6e7  # in one stack of fields, or of planes; about 3 GB in all
MAX_NODES = 1500  # along one axis, whose filters take a time that grows as the cube
SMALL_SPAN = 12.0  # Å; `check` spares narrower molecules the cost of laying out their grid
# Times `spacing`, at orders 0, 1 and 2. The fields of order 1 are convolved again, and so need the
# finest grids. The tests hold the result within 1e-3 of that on grids twice as fine.
SPACING_BY_ORDER = (1.3, 1.0, 1.25)

type Moduli = Callable[[float, int, Grid], Iterator[Tensor]]
"""Gives a density's U_0 to U_l at a scale, on a grid."""


class Field(NamedTuple):
    """A density or a wavelet modulus, as it passes down the cascade."""

    values: Tensor
    """(batch, channels, z, y, x)."""
    grid: Grid
    onward: Sequence[tuple[Wavelets, Grid]] = ()
    """The wavelets of each coarser scale, and the grid that they lead to."""


@dataclass(frozen=True)
class Integrals(OnGrids):
    """Features are ordered by channel, then order 0 by q, then Kymatio's (path, l, q).

    Attributes:
        J: The number of octaves above the finest scale.
        L: The highest degree l.
        powers: The exponents q.
        max_order: 0, 1 or 2.
        channels: Among `known_channels`. Those of `elements` follow them.
        scales_per_octave: Kymatio has 1.
        sigma: The width of each atom's Gaussian, and the finest scale, in voxels.
        voxel: In Å, as in Kymatio's QM7 example. It is only the unit of length: no grid has it.
        spacing: The quadrature's step, in widths of the finest field.
    """

    kind = "Integrals"

    J: int = 2
    L: int = 3
    powers: tuple[float, ...] = (0.5, 1.0, 2.0, 3.0)
    max_order: int = 2
    channels: tuple[str, ...] = ("nuclear", "valence", "core")
    scales_per_octave: int = 1
    sigma: float = 2.0
    voxel: float = 0.1126
    spacing: float = 0.42

    known_channels: ClassVar[tuple[str, ...]] = CHANNELS

    def __post_init__(self) -> None:
        if min(self.J, self.L) < 0 or self.max_order not in (0, 1, 2):
            raise MolscatterError("J and L must be at least 0, and max_order 0, 1 or 2")
        if not self.powers or min(self.powers) <= 0:
            raise MolscatterError("the powers q must be positive")
        check_channels(self.channels, known=self.known_channels)

    @property
    def scales(self) -> list[float]:
        """The wavelets' widths, in voxels."""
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

    def check(self, structure: Structure) -> None:
        if np.ptp(structure.positions, axis=0).max() < SMALL_SPAN:
            return
        fragments, _ = Batch.of([structure]).fragments(self.reach)
        for fragment in fragments.split(atoms=1):
            density = self._gaussians(fragment)
            refuse_too_large(density.grid, channels=density.channels, planes=density.sources)

    def compute(self, batch: Batch) -> Tensor:
        return across_ties(super().compute, batch)

    def check_gradient(self, structure: Structure) -> None:
        fragments, _ = Batch.of([structure]).fragments(self.reach)
        for _, positions in fragments.molecules():
            check_frame(positions)

    def sources(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The Gaussians of each molecule, in its own frame. Padding has no weight.

        Returns:
            Centres (molecules, sources, 3) in voxels, and weights (molecules, sources, channels).
        """
        numbers = batch.numbers
        counts = electron_counts(numbers) | {"bond": np.zeros_like(numbers)}
        columns = [counts[name] for name in self.channels]
        if self.elements:
            columns += list(self.species(numbers) == np.arange(len(self.elements))[:, None])
        atoms, present = batch.padded_atoms()
        centres = align(batch.positions[torch.from_numpy(atoms)], present)
        weights = torch.from_numpy(np.stack(columns, 1, dtype=float)[atoms] * present[..., None])
        if "bond" in self.channels:
            molecules = zip(numbers[atoms], centres, batch.sizes, strict=True)
            bonds = [bond_sources(own[:size], points[:size]) for own, points, size in molecules]
            midpoints = pad_sequence([points for points, _ in bonds], batch_first=True)
            strengths = pad_sequence([values for _, values in bonds], batch_first=True)
            channel = torch.eye(len(columns))[self.channels.index("bond")]
            centres = torch.cat([centres, midpoints], 1)
            weights = torch.cat([weights, strengths[..., None] * channel], 1)
        return centres / self.voxel, weights

    def _gaussians(self, batch: Batch) -> "_Gaussians":
        centres, weights = self.sources(batch)
        centres = centres.flip(2)  # z longest: the planes are small, and few atoms reach each
        box = box_of(centres, step=1.0)
        centres = batch.cast(centres)
        grid = self._grid(box, width=self.sigma, order=0, like=centres)
        return _Gaussians(centres=centres, weights=batch.cast(weights).mT, box=box, grid=grid)

    def _scatter(self, batch: Batch) -> Tensor:
        density = self._gaussians(batch)
        if len(batch.sizes) == 1:
            refuse_too_large(density.grid, channels=density.channels, planes=density.sources)
        elif is_too_large(density.grid, channels=density.channels, planes=density.sources):
            # Padding takes the longest of each axis, and the most atoms: each alone may fit.
            return torch.cat([self._scatter(molecule) for molecule in batch.split(atoms=1)])

        def moduli(scale: float, max_degree: int, grid: Grid) -> Iterator[Tensor]:
            return moduli_of_gaussians(
                density.centres,
                density.weights,
                sigma=self.sigma,
                scale=scale,
                max_degree=max_degree,
                nodes=grid.nodes,
            )

        values = next(moduli(0.0, 0, density.grid))
        found = self._coefficients(Field(values, density.grid), moduli, density.box)
        present = density.weights.detach().any(dim=2, keepdim=True)
        return (found * present).flatten(1)

    @flushing_denormals()
    def _coefficients(self, density: Field, moduli: Moduli, box: Box) -> Tensor:
        """(batch, channels, features). Order 0 sums `density`, and order 1 is from `moduli`."""
        scales, like = self.scales, density.values

        def first_order() -> Iterator[tuple[Harmonic, Field]]:
            for j, scale in enumerate(scales):
                width = hypot(scale, self.sigma)
                grid = self._grid(box, width=width, order=1, like=like)
                coarser = scales[j + 1 :] if self.max_order == 2 else []
                targets = [self._grid(box, hypot(width, s), order=2, like=like) for s in coarser]
                banks = Wavelets.chain(grid, targets, scales=coarser, max_degree=self.L)
                onward = list(zip(banks, targets, strict=True))
                for l, values in enumerate(moduli(scale, self.L, grid)):
                    yield Harmonic(j, l), Field(values, grid, onward)

        def second_order(field: Field, last: Harmonic) -> Iterator[tuple[Harmonic, Field]]:
            modes = field.values
            for j, (bank, target) in enumerate(field.onward, start=last.j + 1):
                modes = bank.reduce(modes)
                yield Harmonic(j, last.l), Field(bank.modulus(modes, last.l), target)

        def propagate(field: Field, path: HarmonicPath) -> Iterator[tuple[Harmonic, Field]]:
            return second_order(field, path[-1]) if path else first_order()

        def average(field: Field) -> Tensor:
            return field.grid.integrals(field.values, self.powers)

        found = Cascade(propagate=propagate, average=average, max_order=self.max_order)(density)
        paths = [(), *harmonic_paths(len(scales), self.L, self.max_order)]
        return torch.cat([found[path] for path in paths], dim=2)

    def _grid(self, box: Box, width: float, order: int, like: Tensor) -> Grid:
        # At coarse scales atoms overlap, and the modulus has more kinks for its width.
        refinement = (sqrt(2) * self.sigma / width) ** 0.2
        spacing = self.spacing * SPACING_BY_ORDER[order] * refinement
        return Grid.around(box, width=width, spacing=spacing, like=like)


class _Gaussians(NamedTuple):
    centres: Tensor
    """(molecules, sources, 3), in voxels."""
    weights: Tensor
    """(molecules, channels, sources)."""
    box: Box
    grid: Grid
    """For the density itself."""

    @property
    def channels(self) -> int:
        return self.weights.shape[1]

    @property
    def sources(self) -> int:
        return self.weights.shape[2]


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


def is_too_large(grid: Grid, channels: int, planes: int) -> bool:
    """Whether one molecule's fields of that many channels, or its xy planes, pass the limits."""
    values = prod(grid.shape[1:]) * max(grid.shape[0] * channels, planes)
    return values > MAX_VALUES or max(grid.shape) > MAX_NODES


def refuse_too_large(grid: Grid, channels: int, planes: int) -> None:
    """Raise `MolscatterError` if the grid `is_too_large`."""
    if is_too_large(grid, channels=channels, planes=planes):
        raise MolscatterError(
            f"a molecule needs a grid of {'×'.join(map(str, grid.shape))} points, too many for "
            "whole-space integrals; use the preset 'readout', which needs no grid"
        )
