"""The wavelet modulus U_l = √Σ_m (ρ ∗ ψ_lm)² on a grid, by matrix products and with no FFT."""

from collections.abc import Iterable, Iterator
from functools import cache
from math import hypot, sqrt

import torch
from torch import Tensor

from molscatter.features.grid import Grid
from molscatter.features.wavelets import amplitude, gaussian_monomials, harmonics


def moduli_of_gaussians(
    centres: Tensor, weights: Tensor, sigma: float, scale: float, max_degree: int, grid: Grid
) -> Iterator[Tensor]:
    """U_0 to U_max_degree of a sum of Gaussians, in closed form. Scale 0 gives the density.

    `centres` is (batch, sources, 3) and `weights` is (batch, channels, sources). Each wavelet
    field is a sum, over sources and powers of z, of a line along z times an xy plane.
    """
    width = hypot(scale, sigma)
    x, y, z = (
        gaussian_monomials(nodes[:, None] - centres[..., axis, None], width, max_degree)
        for axis, nodes in enumerate(grid.nodes)
    )  # (degree, batch, sources, nodes)
    batch, channels, sources = weights.shape
    shape = (batch, channels, *grid.shape)
    lines = (z[:, :, :, None] * weights.mT[..., None]).flatten(3).transpose(0, 1)
    for l in range(max_degree + 1):
        z_powers, coefficients, counts = _plane_table(l)
        gain = amplitude(l) * (scale / width) ** l
        in_y = torch.einsum("tab,bnsy->ntsya", (coefficients * gain).to(y), y[: l + 1])
        planes = (in_y @ x[: l + 1].permute(1, 2, 0, 3)[:, None]).view(
            batch, -1, shape[3] * shape[4]
        )
        sizes = [count * sources for count in counts]
        pairs = zip(
            lines[:, z_powers].flatten(1, 2).mT.split(sizes, 2), planes.split(sizes, 1), strict=True
        )
        yield modulus(torch.bmm(line, plane) for line, plane in pairs).view(shape)


class GridWavelets:
    """The wavelets of one scale, as three small matrices that filter and resample an axis each.

    `done` is the width of a Gaussian that the input has been smoothed by already.
    """

    def __init__(
        self, source: Grid, target: Grid, scale: float, max_degree: int, done: float = 0.0
    ) -> None:
        width = sqrt(scale**2 - done**2)
        self.target, self.growth = target, scale / width
        self.filters = [  # (degree, batch, target, source)
            gaussian_monomials(out[..., None] - nodes[:, None], width, max_degree)
            * weights[:, None]
            for out, nodes, weights in zip(target.nodes, source.nodes, source.weights, strict=True)
        ]

    def convolve(self, volume: Tensor, l: int) -> Iterator[Tensor]:
        """volume ∗ ψ_lm for each m, all (batch, channels, z, y, x).

        Each product contracts the last axis and puts its result first, so nothing is transposed
        in memory, and after three the axes are back in order.
        """
        batch, channels, nz, ny, nx = volume.shape
        count, gain = batch * channels, amplitude(l) * self.growth**l
        fx, fy, fz = (f[: l + 1].repeat_interleave(channels, dim=1).unbind() for f in self.filters)
        rows = volume.view(count, -1, nx).mT
        along_x = [torch.bmm(f, rows).view(count, -1, ny).mT for f in fx]
        along_y: dict[tuple[int, int], Tensor] = {}
        for harmonic in harmonics(l):
            field = None
            for (a, b, c), value in harmonic.items():
                if (a, b) not in along_y:
                    along_y[a, b] = torch.bmm(fy[b], along_x[a]).view(count, -1, nz).mT
                if field is None:
                    field = torch.bmm(fz[c] * (value * gain), along_y[a, b])
                else:
                    field.baddbmm_(fz[c], along_y[a, b], alpha=value * gain)
            assert field is not None
            yield field.view(batch, channels, *self.target.shape)


def modulus(fields: Iterable[Tensor]) -> Tensor:
    """√Σ field², one field at a time so that the work stays in the cache."""
    remaining = iter(fields)
    first = next(remaining)
    # The floor keeps gradients finite where every field is zero.
    total = torch.addcmul(first.new_full((), 1e-36), first, first)
    for field in remaining:
        total.addcmul_(field, field)
    return total.sqrt_()


@cache
def _plane_table(l: int) -> tuple[list[int], Tensor, list[int]]:
    """Each harmonic as Σ_terms z^c × (polynomial in x and y).

    Returns each term's c, its coefficients (terms, power of x, power of y), and how many terms
    each harmonic has.
    """
    groups = [sorted({c for _, _, c in harmonic}) for harmonic in harmonics(l)]
    degrees = range(l + 1)
    table = [
        [[harmonic.get((a, b, c), 0.0) for b in degrees] for a in degrees]
        for harmonic, group in zip(harmonics(l), groups, strict=True)
        for c in group
    ]
    z_powers = [c for group in groups for c in group]
    return z_powers, torch.tensor(table, dtype=torch.float64), [len(group) for group in groups]
