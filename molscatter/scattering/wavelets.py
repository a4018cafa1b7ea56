"""Solid-harmonic wavelets: the one definition that every 3D transform uses.

At scale s, the wavelet of degree l and order m is P_lm(x/s) G_s(x), where G_s is the normalised
Gaussian and P_lm a real solid harmonic with Kymatio's normalisation. By Hobson's theorem, its
convolution with a Gaussian of width σ is (s/τ)^l P_lm(x/τ) G_τ(x), with τ² = s² + σ².
"""

from collections import defaultdict
from itertools import combinations, product
from math import comb, factorial, pi, prod, sqrt
from typing import NamedTuple

import torch
from torch import Tensor

from molscatter.scattering.caching import cached_table

type Polynomial = dict[tuple[int, int, int], float]
"""The coefficient of x^a y^b z^c, keyed by (a, b, c)."""


class Harmonic(NamedTuple):
    """The wavelets of the j-th scale and of degree l, whose orders m share one modulus."""

    j: int
    l: int


type HarmonicPath = tuple[Harmonic, ...]


def harmonic_paths(scales: int, max_degree: int, max_order: int) -> list[HarmonicPath]:
    """The paths of rising scales and one degree, from order 1, as Kymatio orders them."""
    return [
        tuple(Harmonic(j, l) for j in rising)
        for order in range(1, max_order + 1)
        for rising in combinations(range(scales), order)
        for l in range(max_degree + 1)
    ]


@cached_table
def harmonics(l: int) -> tuple[Polynomial, ...]:
    """The 2l + 1 solid harmonics of degree l, scaled so that their squares sum to r^2l."""
    return tuple(_harmonic(l, m) for m in range(-l, l + 1))


def amplitude(l: int) -> float:
    """P_lm over `harmonics(l)[m]`."""
    if l == 0:
        return 1.0
    if l % 2:
        norm = 2 ** ((l + 3) / 2) * sqrt(pi * (2 * l + 1)) * factorial((l + 1) // 2)
    else:
        norm = 2 * pi * sqrt(l + 0.5) * prod(range(l + 1, 0, -2))
    return (2 * pi) ** 1.5 / norm * sqrt((2 * l + 1) / (4 * pi))


def gaussian_monomials(offsets: Tensor, width: float | Tensor, max_degree: int) -> Tensor:
    """The 1D factors (x/τ)^n G_τ(x) of every wavelet, with n = 0..max_degree as the first axis."""
    scaled = offsets / width
    factors = [torch.exp(-0.5 * scaled.square()) / (sqrt(2 * pi) * width)]
    for _ in range(max_degree):
        factors.append(factors[-1] * scaled)
    return torch.stack(factors)


def evaluate_harmonics(vectors: Tensor, max_degree: int) -> Tensor:
    """`harmonics(0)` to `harmonics(max_degree)` at (..., 3) vectors: (..., (max_degree + 1)²)."""
    exponents, coefficients = _monomial_table(max_degree)
    axes = vectors.movedim(-1, 0).contiguous().unbind()
    monomials: dict[tuple[int, ...], Tensor] = {(0, 0, 0): torch.ones_like(axes[0])}
    for powers in exponents[1:]:  # each is an earlier one times x, y or z
        axis = next(axis for axis in range(3) if powers[axis])
        lower = list(powers)
        lower[axis] -= 1
        monomials[powers] = monomials[tuple(lower)] * axes[axis]
    values = torch.tensordot(coefficients.to(vectors), torch.stack([*monomials.values()]), dims=1)
    return values.movedim(0, -1)


@cached_table
def _monomial_table(max_degree: int) -> tuple[list[tuple[int, int, int]], Tensor]:
    polynomials = [harmonic for l in range(max_degree + 1) for harmonic in harmonics(l)]
    monomials = sorted({monomial for polynomial in polynomials for monomial in polynomial})
    table = [[p.get(monomial, 0.0) for monomial in monomials] for p in polynomials]
    return monomials, torch.tensor(table, dtype=torch.float64)


def _harmonic(l: int, m: int) -> Polynomial:
    """The real or imaginary part of (x + iy)^|m|, times a polynomial in z and x² + y²."""
    k = abs(m)
    norm = sqrt((2 if m else 1) * factorial(l + k) * factorial(l - k)) / (2**k * factorial(l))
    terms: Polynomial = defaultdict(float)
    powers_of_y = range(1 if m < 0 else 0, k + 1, 2)  # the odd ones make the imaginary part
    for t, v in product(range((l - k) // 2 + 1), powers_of_y):
        weight = (-1) ** (t + v // 2) * comb(l, t) * comb(l - t, k + t) * comb(k, v) / 4**t
        for u in range(t + 1):
            terms[2 * (t - u) + k - v, 2 * u + v, l - 2 * t - k] += norm * weight * comb(t, u)
    return {monomial: value for monomial, value in terms.items() if abs(value) > 1e-12}
