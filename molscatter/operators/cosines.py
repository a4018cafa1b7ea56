"""Functions on the unit box, in products of cosines.

These are orthonormal under the midpoint rule as they are under the integral, so a function's
coefficients are the same on every grid that holds its modes.
"""

from collections.abc import Sequence
from math import pi

import torch
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.scattering.caching import cached_table
from molscatter.scattering.precision import full_precision


def centres(size: int) -> Tensor:
    """Of that many cells of the unit interval, in float64."""
    return (torch.arange(size, dtype=torch.float64) + 0.5) / size


def check_shape(v: Tensor, channels: int, modes: Sequence[int]) -> None:
    """Refuse all but (batch, channels, *grid), on a grid that holds those modes."""
    grid = v.shape[2:]
    fits = len(grid) == len(modes) and all(size >= n for size, n in zip(grid, modes, strict=True))
    if not fits or v.shape[1] != channels:
        raise MolscatterError(
            f"expected (batch, {channels}, *grid) with a grid of at least {tuple(modes)}, "
            f"not {tuple(v.shape)}"
        )


def project(v: Tensor, modes: Sequence[int]) -> Tensor:
    """The coefficients: (batch, channels, *grid) -> (batch, channels, *modes)."""
    for count, size in zip(modes, v.shape[2:], strict=True):
        v = v.movedim(2, -1) @ _table(count, size).to(v).T / size
    return v


def expand(coefficients: Tensor, grid: Sequence[int]) -> Tensor:
    """The values: (batch, channels, *modes) -> (batch, channels, *grid)."""
    v = coefficients
    for count, size in zip(coefficients.shape[2:], grid, strict=True):
        v = v.movedim(2, -1) @ _table(count, size).to(v)
    return v


@full_precision()
def band_limited(v: Tensor, band: Sequence[int]) -> Tensor:
    """The part of v, (batch, channels, *grid), in the first `band` cosines along each axis."""
    check_shape(v, v.shape[1] if v.ndim > 1 else 1, band)
    return expand(project(v, band), v.shape[2:])


@cached_table
def _table(modes: int, size: int) -> Tensor:
    waves = torch.arange(modes, dtype=torch.float64)[:, None]
    return torch.cos(pi * waves * centres(size)) * (1 + waves.clamp(max=1)).sqrt()
