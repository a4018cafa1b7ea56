"""The read-outs' sums as Numba loops. `invariants` has the same in torch."""

import numpy as np
from numpy.typing import NDArray

from molscatter.scattering.fused import Array, compiled


@compiled
def fields_by_element(
    angular: Array, radial: Array, species: NDArray[np.int64], gains: Array
) -> Array:
    """Σ over each atom's neighbours of one element of angular × radial, times the gains."""
    atoms, harmonics, neighbours = angular.shape
    count, scales = gains.shape[1] // radial.shape[2], radial.shape[2]
    result = np.empty((atoms, harmonics, count * scales), np.float32)
    sums, own = np.empty((count * scales, 16), np.float32), np.zeros(16, np.float32)
    for atom in range(atoms):
        for first in range(0, harmonics, 16):  # a fixed length lets the loop below be unrolled
            size = min(16, harmonics - first)
            sums[:] = 0
            for other in range(neighbours):
                if radial[atom, other, scales - 1] == 0:
                    continue
                for lm in range(size):
                    own[lm] = angular[atom, first + lm, other]
                start = np.uint64(species[atom, other] * scales)
                for scale in range(scales):
                    weight, row = radial[atom, other, scale], start + np.uint64(scale)
                    for lm in range(16):
                        sums[row, lm] += weight * own[lm]
            for lm in range(size):
                for column in range(count * scales):
                    result[atom, first + lm, column] = sums[column, lm] * gains[first + lm, column]
    return result


@compiled
def scalar_products(fields: Array) -> Array:
    """(atoms, lm, n) -> for each l, Σ_m f_ma f_mb for a ≤ b, side by side."""
    atoms, harmonics, size = fields.shape
    degrees, pairs = round(np.sqrt(harmonics)), size * (size + 1) // 2
    result = np.empty((atoms, degrees * pairs), np.float32)
    # With a block of atoms innermost, every loop is long and regular.
    block, sums = np.zeros((harmonics, size, 64), np.float32), np.empty(64, np.float32)
    for first in range(0, atoms, 64):
        count, column = min(64, atoms - first), 0
        for atom in range(count):
            for lm in range(harmonics):
                for a in range(size):
                    block[lm, a, atom] = fields[first + atom, lm, a]
        for l in range(degrees):
            for a in range(size):
                for b in range(a, size):
                    sums[:] = 0
                    for lm in range(l * l, (l + 1) ** 2):
                        for atom in range(64):
                            sums[atom] += block[lm, a, atom] * block[lm, b, atom]
                    for atom in range(count):
                        result[first + atom, column] = sums[atom]
                    column += 1
    return result
