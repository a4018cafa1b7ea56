"""The whole-space integrals through Kymatio's FFTs: the reference for tests and benchmarks."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import ceil, prod
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.features.descriptor import Descriptor, Labels
from molscatter.features.integrals import Integrals
from molscatter.molecules.geometry import Structure
from molscatter.scattering.grid import REACH
from molscatter.scattering.wavelets import gaussian_monomials

MAX_VOXELS = 2e7  # its filters alone take 400 bytes a voxel
SIZE_STEP = 16  # voxels; it is even, since Kymatio is wrong on odd sizes, and it suits an FFT


@dataclass(frozen=True)
class ByKymatio(Descriptor):
    """Kymatio's values of some `Integrals`. A model would feel how they differ from ours.

    Attributes:
        features: The integrals to compute.
    """

    kind = "ByKymatio"

    features: Integrals = field(default_factory=Integrals)

    # One batch at a time, since the filters take gigabytes. Torch threads the FFTs.
    atoms_per_batch: ClassVar = {"cpu": 10**9, "cuda": 10**9}
    molecules_per_write: ClassVar = 40
    has_gradient: ClassVar = False  # Kymatio's is NaN where a modulus is zero

    @classmethod
    def of(cls, descriptor: Descriptor) -> Self:
        """Refuses a descriptor that Kymatio cannot compute."""
        if (
            not isinstance(descriptor, Integrals)
            or descriptor.density_source
            or descriptor.scales_per_octave != 1
        ):
            raise MolscatterError(
                "Kymatio computes only whole-space integrals at one scale to an octave; "
                "the engine 'kymatio' needs --preset kymatio-qm7"
            )
        if descriptor.max_order == 0:
            raise MolscatterError("Kymatio needs max_order 1 or 2")
        return cls(elements=descriptor.elements, features=descriptor)

    def describe(self) -> dict[str, Any]:
        head = {"kind": self.kind, "algorithm_version": self.algorithm_version}
        return head | {"features": self.features.describe()}

    def for_elements(self, numbers: Iterable[int]) -> Self:
        return self.of(self.features.for_elements(numbers))

    def labels(self) -> Labels:
        return self.features.labels()

    @property
    def reach(self) -> float:
        return self.features.reach

    def check(self, structure: Structure) -> None:
        self._box_shape(Batch.of([structure]))

    def compute(self, batch: Batch) -> Tensor:
        # A molecule's box depends on it alone. Those with the same box share Kymatio's filters.
        molecules = batch.split(atoms=1)
        rows_by_shape = defaultdict(list)
        for row, molecule in enumerate(molecules):
            rows_by_shape[self._box_shape(molecule)].append(row)
        found: dict[int, Tensor] = {}
        for shape, rows in rows_by_shape.items():
            scattering = self.kymatio_module(shape).to(batch.device)
            for row in rows:
                found[row] = self.scatter(molecules[row], scattering)
        return batch.cast(torch.stack([found[row] for row in range(len(molecules))]))

    def kymatio_module(self, shape: tuple[int, ...]) -> Any:
        """Kymatio's transform for a periodic box of `shape` voxels. Its filters take seconds."""
        return kymatio_class()(
            J=self.features.J,
            shape=shape,
            L=self.features.L,
            sigma_0=self.features.sigma,
            max_order=self.features.max_order,
            integral_powers=self.features.powers,
        )

    def scatter(self, molecule: Batch, scattering: Any) -> Tensor:
        """The features of a batch of one molecule, through a `kymatio_module`."""
        density = self._density(molecule, scattering.shape)
        order_0 = torch.stack([density.pow(q).sum((1, 2, 3)) for q in self.features.powers], 1)
        return torch.cat([order_0, scattering(density).flatten(1)], 1).flatten()

    def _box_shape(self, molecule: Batch) -> tuple[int, ...]:
        (centres,), _ = self.features.sources(molecule)
        # Kymatio's box is periodic, so it needs a margin.
        sizes = 2 * (centres.amax(dim=0) + REACH * self.features.widest)
        shape = tuple(SIZE_STEP * ceil(size / SIZE_STEP) for size in sizes.tolist())
        if prod(shape) > MAX_VOXELS:
            raise MolscatterError(f"Kymatio would need a box of {shape}; use the default engine")
        return shape

    def _density(self, molecule: Batch, shape: tuple[int, ...]) -> Tensor:
        """(channels, x, y, z). Kymatio's own rasterizer drops all atoms after a zero weight."""
        (centres,), (weights,) = self.features.sources(molecule)
        offsets = (torch.arange(n) - n // 2 - centres[:, a, None] for a, n in enumerate(shape))
        x, y, z = (gaussian_monomials(axis, self.features.sigma, 0)[0] for axis in offsets)
        density = torch.einsum("sc,sx,sy,sz->cxyz", weights, x, y, z)
        return density.to(molecule.device, torch.float32).contiguous()


def kymatio_class() -> Any:
    """Kymatio's `HarmonicScatteringTorch3D`, made to import on today's SciPy."""
    import scipy.special  # slow to import

    # Kymatio imports a function that SciPy has replaced by one with its arguments reordered.
    vars(scipy.special).setdefault(
        "sph_harm", lambda m, l, azimuth, polar: scipy.special.sph_harm_y(l, m, polar, azimuth)
    )
    try:
        from kymatio.scattering3d.frontend.torch_frontend import HarmonicScatteringTorch3D
    except ModuleNotFoundError:
        raise MolscatterError(
            "the kymatio engine is an optional extra; in molscatter's folder, run "
            "pip install '.[kymatio]'"
        ) from None
    return HarmonicScatteringTorch3D
