"""The same integrals through Kymatio's FFTs: the reference for tests and benchmarks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.special
import torch
from numpy.typing import NDArray
from scipy.fft import next_fast_len
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch, best_device
from molscatter.features.descriptor import Descriptor
from molscatter.features.integrals import Integrals
from molscatter.molecules.geometry import Structure
from molscatter.scattering.grid import REACH
from molscatter.scattering.wavelets import gaussian_monomials

MAX_VOXELS = 2e7  # its filters alone take 400 bytes a voxel


class KymatioEngine:
    def __init__(self, descriptor: Integrals, shape: tuple[int, ...]) -> None:
        self.descriptor, self.shape = descriptor, shape
        self.scattering = kymatio_class()(
            J=descriptor.J,
            shape=shape,
            L=descriptor.L,
            sigma_0=descriptor.sigma,
            max_order=descriptor.max_order,
            integral_powers=descriptor.powers,
        ).to(best_device())

    @classmethod
    def around(cls, descriptor: Descriptor, structures: Sequence[Structure]) -> "KymatioEngine":
        """With a box that holds each of the molecules."""
        if type(descriptor) is not Integrals or descriptor.scales_per_octave != 1:
            raise MolscatterError(
                "Kymatio computes only whole-space integrals at one scale to an octave; "
                "use the preset 'kymatio-qm7'"
            )
        if descriptor.max_order == 0:
            raise MolscatterError("Kymatio needs max_order 1 or 2")
        edges = descriptor.sources(Batch.of(structures))[0].amax(dim=(0, 1))
        # Kymatio's box is periodic, so it needs a margin, and it is wrong on odd sizes.
        halves = edges + REACH * descriptor.widest
        shape = tuple(2 * next_fast_len(int(half) + 1) for half in halves)
        if np.prod(shape) > MAX_VOXELS:
            raise MolscatterError(f"Kymatio would need a box of {shape}; use the default engine")
        return cls(descriptor, shape)

    def transform(self, structures: Sequence[Structure]) -> NDArray[np.float32]:
        rows = []
        for structure in structures:
            (centres,), (weights,) = self.descriptor.sources(Batch.of([structure]))
            density = self.density(centres, weights)
            order_0 = torch.stack(
                [density.pow(q).sum((1, 2, 3)) for q in self.descriptor.powers], 1
            )
            rows.append(torch.cat([order_0, self.scattering(density).flatten(1)], 1).flatten())
        return torch.stack(rows).cpu().numpy()

    def density(self, centres: Tensor, weights: Tensor) -> Tensor:
        """(channels, x, y, z). Kymatio's own rasterizer drops all atoms after a zero weight."""
        offsets = (torch.arange(n) - n // 2 - centres[:, a, None] for a, n in enumerate(self.shape))
        x, y, z = (gaussian_monomials(axis, self.descriptor.sigma, 0)[0] for axis in offsets)
        density = torch.einsum("sc,sx,sy,sz->cxyz", weights, x, y, z)
        return density.to(best_device(), torch.float32).contiguous()


def kymatio_class() -> Any:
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
