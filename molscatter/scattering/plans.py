"""The tables that `fused_layers` follows: an FFT's passes, and a filter's terms."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Indices = NDArray[np.uint32]

LANES = 8  # complex numbers in a 512-bit register
CACHED_ROWS = 512  # of LANES numbers: 32 kB, a first-level cache


class FftPlan(NamedTuple):
    """A forward FFT over all axes of a flattened grid."""

    passes: NDArray[np.int64]
    """Each one's radix, span, twiddle factors' offset, roots' offset, first row and last row."""
    factors: NDArray[np.float32]
    """The twiddle factors and the radices' roots of unity, as real and imaginary parts."""
    places: Indices
    """The row in which each frequency ends up."""


class Terms(NamedTuple):
    """Filters that also subsample: each term adds weight × spectrum[source] to a target."""

    starts: NDArray[np.int64]
    """Where each filter's terms start, and where the last ends."""
    weights: NDArray[np.float32]
    sources: Indices
    targets: Indices
    """With their frequencies negated."""
    placed: Indices
    """The rows in which an FFT leaves the sources."""
    placed_targets: Indices


class Tables(NamedTuple):
    """One layer."""

    wavelets: Terms
    plan: FftPlan
    window: Terms
    coarse: FftPlan
    """For the grid of the averages."""
    kept: Indices
    """The rows in which that FFT leaves the averages that are no padding."""
    unplaced: Indices
    """Their places on the grid."""


@lru_cache(256)
def fft_plan(grid: tuple[int, ...]) -> FftPlan:
    """Plan the FFT of a grid of any sizes."""
    points = block = prod(grid)
    passes, factors, used = [], [np.zeros(0, complex)], 0
    frequencies = np.zeros(1, np.int64)  # of the rows, as far as the passes have settled them
    for axis, size in enumerate(grid):
        stride, length = prod(grid[axis + 1 :]), size
        for radix in _radices(size):
            block //= radix
            turns = np.outer(np.arange(block) // stride, np.arange(1, radix)) / length
            twiddles = np.exp(-2j * np.pi * turns.ravel()) if length > radix else np.zeros(0)
            steps = np.arange(1, radix // 2 + 1)
            roots = np.exp(-2j * np.pi * np.outer(steps, steps).ravel() / radix)
            passes.append((radix, block, used if len(twiddles) else -1, used + len(twiddles)))
            factors += [twiddles, roots]
            used += len(twiddles) + len(roots)
            digits = np.arange(radix) * (size // length * stride)
            frequencies = np.add.outer(frequencies, digits).ravel()
            length //= radix
    return FftPlan(
        passes=np.array(_in_tiles(passes, points), np.int64).reshape(-1, 6),
        factors=np.concatenate(factors).astype(np.complex64).view(np.float32),
        places=np.argsort(frequencies).astype(np.uint32),
    )


def _in_tiles(passes: list[tuple[int, int, int, int]], points: int) -> list[tuple[int, ...]]:
    """The later passes mix only nearby rows, so they finish one tile before they start the next."""
    wide = [each for each in passes if each[0] * each[1] > CACHED_ROWS]
    narrow = passes[len(wide) :]
    block = narrow[0][0] * narrow[0][1] if narrow else 1
    tile = CACHED_ROWS // block * block
    tiles = [(first, min(first + tile, points)) for first in range(0, points, tile)]
    return [(*each, 0, points) for each in wide] + [
        each + rows for rows in tiles for each in narrow
    ]


def _radices(size: int) -> list[int]:
    found = []
    for radix in (4, 2, *range(3, int(size**0.5) + 1, 2)):
        while size % radix == 0:
            found.append(radix)
            size //= radix
    return found if size == 1 else [*found, size]
