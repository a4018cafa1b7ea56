"""Sums that a CPU does several times faster in one loop than as torch's general products."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

type Array = NDArray[np.float32]

CHUNK = 512  # columns; a tile's sums then stay in the first cache
NEGLIGIBLE = np.float32(1e-11)  # a left factor below this is skipped


def compiled(function: Callable[..., Any]) -> Any:
    """Compile with Numba on first use, and keep the machine code on disk if a folder allows it."""
    jit = partial(njit, nogil=True, fastmath=True, error_model="numpy")
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        return jit(cache=False)(function)


@compiled
def power_sums(values: Array, weights: Array) -> Array:
    """Σ weights × values^q for each row of values and each q of 0.5, 1, 2 and 3."""
    result = np.zeros((len(values), 4))
    for row in range(len(values)):
        for start in range(0, len(weights), 8 * CHUNK):
            part, volumes = values[row, start : start + 8 * CHUNK], weights[start:]
            roots = plain = squares = cubes = np.float32(0)
            for i in range(len(part)):
                weighed = volumes[i] * part[i]
                roots += volumes[i] * np.sqrt(part[i])
                plain += weighed
                squares += weighed * part[i]
                cubes += weighed * part[i] * part[i]
            for column, total in enumerate((roots, plain, squares, cubes)):
                result[row, column] += total
    return result.astype(np.float32)


@compiled
def modulus_of_products(left: Array, right: Array, sizes: NDArray[np.int64]) -> Array:
    """√Σ (left[:, k] @ right[k])² over consecutive runs k of those sizes.

    It works on tiles of four rows, three terms at a time, and skips the terms that vanish there.
    """
    (rows, terms), columns = left.shape, right.shape[1]
    result = np.empty((rows, columns), np.float32)
    field, total = np.zeros(4 * CHUNK, np.float32), np.zeros(4 * CHUNK, np.float32)
    factors, used = np.zeros((terms + 2, 4), np.float32), np.zeros(terms + 2, np.int64)
    chunks = (columns + CHUNK - 1) // CHUNK
    step = 32 * ((columns + 32 * chunks - 1) // (32 * chunks))  # equal chunks, of whole vectors
    for start in range(0, columns, step):
        count = min(step, columns - start)
        for top in range(0, rows, 4):
            height, first = min(4, rows - top), 0
            total[:] = 1e-36
            for size in sizes:
                n = 0
                for term in range(first, first + size):
                    largest, used[n] = np.float32(0), term
                    for r in range(height):
                        factors[n, r] = left[top + r, term]
                        largest = max(largest, abs(factors[n, r]))
                    if largest > NEGLIGIBLE:
                        n += 1
                first += size
                factors[n : n + 2] = 0
                for k in range(0, n, 3):
                    a, b, c = (
                        right[used[k], start:],
                        right[used[k + 1], start:],
                        right[used[k + 2], start:],
                    )
                    a0, a1, a2, a3 = factors[k]
                    b0, b1, b2, b3 = factors[k + 1]
                    c0, c1, c2, c3 = factors[k + 2]
                    for i in range(count):
                        u, v, w = a[i], b[i], c[i]
                        field[i] += a0 * u + b0 * v + c0 * w
                        field[i + CHUNK] += a1 * u + b1 * v + c1 * w
                        field[i + 2 * CHUNK] += a2 * u + b2 * v + c2 * w
                        field[i + 3 * CHUNK] += a3 * u + b3 * v + c3 * w
                for r in range(4 if n else 0):
                    squares, values = total[r * CHUNK :], field[r * CHUNK :]
                    for i in range(step):
                        squares[i] += values[i] * values[i]
                        values[i] = 0
            for r in range(height):
                squares, out = total[r * CHUNK :], result[top + r, start:]
                for i in range(count):
                    out[i] = np.sqrt(squares[i])
    return result


@compiled
def manhattan(first: Array, second: Array) -> Array:
    """The L¹ distance from each row of the first to each column of the second."""
    result = np.zeros((len(first), second.shape[1]), np.float32)
    for start in range(0, second.shape[1], CHUNK):
        for row in range(len(first)):
            sums = result[row, start : start + CHUNK]
            for k in range(len(second)):
                value, others = first[row, k], second[k, start:]
                for i in range(len(sums)):
                    sums[i] += abs(value - others[i])
    return result
