"""The wavelet modulus U_l = √Σ_m (ρ ∗ ψ_lm)² of a sum of Gaussians, by matrix products."""

from collections.abc import Iterator
from math import hypot

import torch
from torch import Tensor

from molscatter.scattering.caching import cached_table
from molscatter.scattering.reductions import modulus_of_products
from molscatter.scattering.wavelets import amplitude, gaussian_monomials, harmonics


def moduli_of_gaussians(
    centres: Tensor,
    weights: Tensor,
    *,
    sigma: float,
    scale: float,
    max_degree: int,
    nodes: list[Tensor],
) -> Iterator[Tensor]:
    """U_0 to U_max_degree of a sum of Gaussians, in closed form. Scale 0 gives the density.

    Each wavelet field is a sum, over sources and powers of z, of a line along z times an xy plane.

    Args:
        centres: (batch, sources, 3). All lengths are in one unit.
        weights: (batch, channels, sources).
        sigma: The Gaussians' width.
        scale: The wavelets' width.
        max_degree: The highest l.
        nodes: For x, y and z, (batch, nodes).

    Yields:
        For each l, (batch, channels, z, y, x).
    """
    width = hypot(scale, sigma)
    x, y, z = (
        gaussian_monomials(points[:, None] - centres[..., axis, None], width, max_degree)
        for axis, points in enumerate(nodes)
    )  # (degree, batch, sources, nodes)
    batch, channels, sources = weights.shape
    shape = (batch, channels, *(points.shape[1] for points in reversed(nodes)))
    lines = (z[:, :, :, None] * weights.mT[..., None]).flatten(3).transpose(0, 1)
    for l in range(max_degree + 1):
        z_powers, coefficients, counts = _plane_table(l)
        gain = amplitude(l) * (scale / width) ** l
        in_y = ((coefficients * gain).to(y) @ y[: l + 1].flatten(1)).unflatten(2, y.shape[1:])
        planes = torch.einsum("tansy,ansx->ntsyx", in_y, x[: l + 1])
        planes = planes.reshape(batch, -1, shape[3] * shape[4])
        sizes = [count * sources for count in counts]
        yield modulus_of_products(lines[:, z_powers].flatten(1, 2).mT, planes, sizes).view(shape)


@cached_table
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
