"""A `Density` on a grid, blurred just enough for the grid to hold all its electrons."""

from dataclasses import dataclass
from itertools import product
from math import pi, prod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.density import MAX_DEGREE, SPHERICAL, TERMS, WIDTHS, Density
from molscatter.errors import MolscatterError
from molscatter.scattering.caching import cached_table
from molscatter.scattering.precision import full_precision
from molscatter.scattering.wavelets import evaluate_harmonics, gaussian_monomials, harmonics

BLUR = 0.75  # in grid steps; a point charge then sums to within 1e-4 of itself, wherever it lies
MARGIN = 4.0  # Å around the nuclei, unless a wide density needs more
SPILL = 1e-4  # of the electrons may lie outside
MAX_POINTS = 2e8
PLANES_AT_ONCE = 512

HARMONICS = (MAX_DEGREE + 1) ** 2
SLOTS = torch.tensor([index * HARMONICS + l * (l + 1) + m for index, l, m in TERMS.tolist()])
"""Each term's index in a flat table of widths by lm."""


@dataclass(frozen=True)
class Lattice:
    """Evenly spaced points along x, y and z, in Å. Values on it are (x, y, z)."""

    origin: NDArray[np.float64]
    spacing: float
    shape: tuple[int, ...]

    @classmethod
    def around(cls, density: Density, spacing: float) -> "Lattice":
        """With steps of `spacing` Å, and wide enough for all but `SPILL` of the electrons."""
        check_spacing(spacing)
        low, high = density.positions.min(0), density.positions.max(0)
        spherical = density.coefficients("total")[:, SPHERICAL].sum(0)
        widths, margin = np.hypot(WIDTHS, BLUR * spacing), MARGIN
        while np.abs(spherical) @ np.exp(-((margin / widths) ** 2) / 2) > SPILL * spherical.sum():
            margin += 0.5
        steps = np.ceil((high - low + 2 * margin) / spacing)
        if prod(steps + 1) > MAX_POINTS:
            raise MolscatterError(
                f"a spacing of {spacing:g} Å needs {prod(steps + 1):.2g} points; "
                f"the limit is {MAX_POINTS:g}, so choose a wider one"
            )
        origin = (low + high - steps * spacing) / 2
        return cls(origin=origin, spacing=spacing, shape=tuple(int(n) + 1 for n in steps))

    @property
    def nodes(self) -> list[NDArray[np.float64]]:
        """The coordinates along x, y and z."""
        return [
            x + self.spacing * np.arange(n) for x, n in zip(self.origin, self.shape, strict=True)
        ]

    def sample(self, positions: NDArray[np.float64], coefficients: Tensor) -> Tensor:
        """(..., atoms, terms) -> (..., x, y, z)."""
        offsets = [
            coefficients.new_tensor(nodes - x[:, None])
            for nodes, x in zip(self.nodes, positions.T, strict=True)
        ]
        return sample_terms(coefficients, offsets, BLUR * self.spacing)


def check_spacing(spacing: float) -> None:
    """Refuse a grid step, in Å, that is out of range."""
    if not 0 < spacing <= 1:
        raise MolscatterError(f"the grid's spacing must be above 0 and up to 1 Å, not {spacing}")


def rasterize(
    density: Density, kind: str = "total", spacing: float = 0.1
) -> tuple[NDArray[np.float32], Lattice]:
    """A density on a grid that holds all its electrons, blurred by a Gaussian of 0.75 steps.

    Args:
        density: From `load_densities`, or from a density model.
        kind: total, valence, deformation, spin or promolecular.
        spacing: The grid's step, Å.

    Returns:
        Electrons per Å³ as (x, y, z), and the points where they lie.
    """
    lattice = Lattice.around(density, spacing)
    coefficients = torch.tensor(density.coefficients(kind), dtype=torch.float32)
    return lattice.sample(density.positions, coefficients).numpy(), lattice


@full_precision()
def sample_terms(coefficients: Tensor, offsets: list[Tensor], blur: float) -> Tensor:
    """Terms (..., atoms, terms), blurred, on a product grid: (..., x, y, z).

    `offsets` are each axis's nodes less each atom's coordinate, (atoms, nodes). Each atom, width
    and power of z adds an xy plane times a line along z, so the sum is one matrix product.
    """
    *lead, atoms, _ = coefficients.shape
    shape = [o.shape[1] for o in offsets]
    narrow = coefficients.new_tensor(WIDTHS)
    wide = (narrow**2 + blur**2).sqrt()
    gains = (narrow / wide)[TERMS[:, 0]] ** narrow.new_tensor(TERMS[:, 1])
    polynomials = _by_width(coefficients.reshape(-1, atoms, len(TERMS)) * gains)
    polynomials = (polynomials @ _monomials().to(narrow)).unflatten(3, [MAX_DEGREE + 1] * 3)
    x, y, z = (gaussian_monomials(o[:, None], wide[:, None], MAX_DEGREE) for o in offsets)
    total = narrow.new_zeros(len(polynomials), shape[0] * shape[1], shape[2])
    for rows in polynomials.detach().any(dim=(0, 4, 5)).nonzero().split(PLANES_AT_ONCE):
        atom, width, power = rows.T
        across, along = (axis[:, atom, width].transpose(0, 1) for axis in (x, y))
        planes = across.mT @ polynomials[:, atom, width, power] @ along
        total = total + planes.flatten(2).mT @ z[power, atom, width]
    return total.view(*lead, *shape)


@full_precision()
def values_at(coefficients: Tensor, offsets: Tensor) -> Tensor:
    """Terms (atoms, terms), unblurred, at any points. `offsets` (atoms, points, 3) are in Å."""
    narrow = coefficients.new_tensor(WIDTHS)
    gains = narrow[TERMS[:, 0]] ** -narrow.new_tensor(TERMS[:, 1] + 3) / (2 * pi) ** 1.5
    # The floor spares the products from underflow, which is slow.
    exponents = (offsets.square().sum(2)[:, None] * (-0.5 / narrow[:, None] ** 2)).clamp_(min=-60)
    radial = _by_width(coefficients * gains).mT @ exponents.exp_()
    return (radial * evaluate_harmonics(offsets, MAX_DEGREE).mT).sum((0, 1))


def rotated(coefficients: Tensor, axes: Tensor) -> Tensor:
    """The coefficients (..., terms) of the same density at `positions @ axes`."""
    points = torch.randn(64, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    before, after = (evaluate_harmonics(p, MAX_DEGREE) for p in (points, points @ axes))
    wigner = torch.linalg.lstsq(after, before).solution.to(coefficients)
    return (_by_width(coefficients) @ wigner.T).flatten(-2)[..., SLOTS]


def _by_width(coefficients: Tensor) -> Tensor:
    """(..., terms) -> (..., widths, lm)."""
    table = coefficients.new_zeros(*coefficients.shape[:-1], len(WIDTHS) * HARMONICS)
    table[..., SLOTS] = coefficients
    return table.unflatten(-1, (-1, HARMONICS))


@cached_table
def _monomials() -> Tensor:
    """(lm, powers of z × of x × of y)."""
    degrees = range(MAX_DEGREE + 1)
    exponents = [(a, b, c) for c, a, b in product(degrees, repeat=3)]
    table = [[h.get(powers, 0.0) for powers in exponents] for l in degrees for h in harmonics(l)]
    return torch.tensor(table, dtype=torch.float64)
