"""Fourier-modulus invariants: a baseline that is invariant, but not stable to deformation."""

from dataclasses import dataclass
from itertools import product
from math import inf, pi
from typing import ClassVar

import torch
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.features.channels import SHELL_CHANNELS, shell_gaussians
from molscatter.features.descriptor import Descriptor, Labels, label_table
from molscatter.features.frames import across_ties, align, check_frame
from molscatter.features.planar import SPARSE_SETTINGS
from molscatter.molecules.geometry import Structure
from molscatter.scattering.caching import cached_table

MAX_ATOMS = 500


@dataclass(frozen=True)
class Fourier(Descriptor):
    """The means of |ρ̂| and |ρ̂|² over spheres in frequency. A label's scale is 1/|ω|."""

    kind = "Fourier"

    radii: int = 96
    step: float = 0.15
    """Between the spheres, per Å."""
    directions: int = 128
    """In each octant, for |ρ̂|. The mean of |ρ̂|² has a closed form."""

    atoms_per_batch: ClassVar = {"cpu": 50, "cuda": 1000}

    @property
    def reach(self) -> float:
        return inf

    def regressor_settings(self, model: str) -> dict[str, float]:
        return dict(SPARSE_SETTINGS) if model == "sparse" else {}

    def check(self, structure: Structure) -> None:
        atoms = len(structure.numbers)
        if atoms > MAX_ATOMS:
            raise MolscatterError(f"it has {atoms} atoms; Fourier features take {MAX_ATOMS}")

    def check_gradient(self, structure: Structure) -> None:
        check_frame(torch.tensor(structure.positions))

    def labels(self) -> Labels:
        rows = product(SHELL_CHANNELS, range(1, self.radii + 1), (1.0, 2.0))
        return label_table([("", name, 1, 1 / (k * self.step), 0.0, 0, q) for name, k, q in rows])

    def compute(self, batch: Batch) -> Tensor:
        return across_ties(self._means, batch)

    def _means(self, batch: Batch) -> Tensor:
        radii = batch.cast(torch.arange(1, self.radii + 1) * self.step)[:, None, None]
        rows = []
        for numbers, positions in batch.molecules():
            weights, widths = map(batch.cast, shell_gaussians(numbers, SHELL_CHANNELS))
            factors = (weights * torch.exp(-((radii[..., None] * widths) ** 2) / 2)).sum(2)
            centres = batch.cast(align(positions))
            phases = radii * (centres @ batch.cast(_directions(self.directions)))
            squares = (factors @ phases.cos()).square() + (factors @ phases.sin()).square()
            distances = ((centres[:, None] - centres).square().sum(2) + 1e-12).sqrt()
            power = ((factors @ torch.sinc(radii * distances / pi)) * factors).sum(2)
            rows.append(torch.stack([(squares + 1e-30).sqrt().mean(2).T, power.T], 2).flatten())
        return torch.stack(rows)


FOURIER = Fourier()


@cached_table
def _directions(count: int) -> Tensor:
    """(3, 4 × count): an even cover of a hemisphere, which no change of an axis's sign alters."""
    index = torch.arange(count, dtype=torch.float64) + 0.5
    z, angle = index / count, (index * (5**0.5 - 1) / 2) % 1 * (pi / 2)
    x, y = (1 - z**2).sqrt() * angle.cos(), (1 - z**2).sqrt() * angle.sin()
    return torch.cat([torch.stack([a * x, b * y, z]) for a, b in product((1, -1), repeat=2)], 1)
