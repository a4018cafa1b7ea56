"""Scattering coefficients of a real electron density, which the molecules must bring along."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from molscatter.density import KINDS, Density, density_of
from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.features.frames import align, frame_axes
from molscatter.features.integrals import Field, Integrals, refuse_too_large
from molscatter.features.rasterizing import PLANES_AT_ONCE, rotated, sample_terms
from molscatter.molecules.geometry import Structure
from molscatter.scattering.convolution import Wavelets
from molscatter.scattering.grid import Grid, box_of

TAILS = 0.9  # Å by which the grids are wider than those for Gaussians


@dataclass(frozen=True)
class DensityIntegrals(Integrals):
    """The density is blurred by `sigma`. Its tails outrun any grid, so q is at least 1."""

    kind = "DensityIntegrals"

    powers: tuple[float, ...] = (1.0, 2.0, 3.0)
    channels: tuple[str, ...] = ("total", "valence", "deformation")
    spacing: float = 0.5
    density: str = "scf"
    """How the molecules get theirs: promolecular, learned or scf."""
    origin: str = ""
    """In a store, the source of the densities or free atoms, or the key of the operator's run."""

    known_channels: ClassVar = KINDS
    atoms_per_batch: ClassVar = {"cpu": 1, "cuda": 1}
    has_gradient: ClassVar = False

    @property
    def density_source(self) -> str:
        return self.density

    @property
    def density_origin(self) -> str:
        return self.origin

    def with_origin(self, origin: str) -> Self:
        return replace(self, origin=origin)

    def check(self, structure: Structure) -> None:
        if not density_of(structure):
            raise MolscatterError(
                "it has no electron density for these features to scatter; pass "
                "`load_densities(store).values()`, or what a density model predicts"
            )

    def _scatter(self, batch: Batch) -> Tensor:
        assert isinstance(batch.density, Density)
        terms = torch.from_numpy(np.stack([batch.density.coefficients(c) for c in self.channels]))
        present = terms.any(dim=(1, 2))
        terms = batch.cast(rotated(terms[present], frame_axes(batch.positions)))
        centres = align(batch.positions)
        box = box_of((centres[None] + TAILS) / self.voxel, step=1.0)
        source = self._grid(box, width=self.sigma, order=1, like=terms)  # it is convolved too
        refuse_too_large(source, channels=len(terms), planes=PLANES_AT_ONCE)
        nodes = zip(source.nodes, batch.cast(centres).T, strict=True)
        offsets = [points * self.voxel - x[:, None] for points, x in nodes]
        volume = sample_terms(terms, offsets, blur=self.sigma * self.voxel) * self.voxel**3
        volume = volume.permute(0, 3, 2, 1).contiguous()[None]

        def moduli(scale: float, max_degree: int, grid: Grid) -> Iterator[Tensor]:
            (wavelets,) = Wavelets.chain(source, [grid], scales=[scale], max_degree=max_degree)
            modes = wavelets.reduce(volume)
            return (wavelets.modulus(modes, l) for l in range(max_degree + 1))

        found = self._coefficients(Field(volume.abs(), source), moduli, box)[0]
        features = found.new_zeros(len(present), found.shape[1])
        features[present.to(batch.device)] = found
        return features.view(1, -1)


PROMOLECULAR = DensityIntegrals(density="promolecular", channels=("total", "valence"))
LEARNED = DensityIntegrals(density="learned")
SCF = DensityIntegrals(density="scf", channels=("total", "valence", "deformation", "spin"))
