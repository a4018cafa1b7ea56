"""Forces as central differences of energy, for the regressors that are linear in their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from molscatter.models.arrays import Floats, Forces, Rows
from molscatter.molecules.geometry import Structure

STEP = 0.05  # Å, the norm of a displacement; a central difference is then good to about 0.1%
MAX_DIFFERENCES = 3000  # a kernel matrix of twice as many geometries takes 0.3 GB
MAX_ATOMS = 63_000  # in all the forward geometries: as many as in 3000 frames of aspirin


class Geometry(NamedTuple):
    numbers: NDArray[np.integer]
    positions: Floats


@dataclass(frozen=True)
class CentralDifferences:
    """E(forward) − E(backward) = values, for pairs of geometries about the training molecules.

    Attributes:
        rows: (pairs,), the molecule that each pair surrounds.
        forward: The molecules, displaced.
        backward: The same, displaced the other way.
        values: (pairs,), as the forces imply.
    """

    rows: Rows
    forward: list[Structure]
    backward: list[Structure]
    values: Floats

    @classmethod
    def of(cls, structures: Sequence[Structure], forces: Forces) -> Self:
        """Along orthogonal random directions, as many for each molecule as the limits allow."""
        random = np.random.default_rng(0)
        known = [(row, own) for row, own in enumerate(forces) if own is not None]
        mean_atoms = sum(len(own) for _, own in known) / len(known) if known else 1
        budget = min(MAX_DIFFERENCES, int(MAX_ATOMS / mean_atoms))
        known = [known[index] for index in random.permutation(len(known))[:budget]]
        rows, values = [], []
        forward: list[Structure] = []
        backward: list[Structure] = []
        for row, own in known:
            numbers, positions = structures[row].numbers, structures[row].positions
            count = min(own.size, budget // len(known))
            for direction in np.linalg.qr(random.normal(size=(own.size, count))).Q.T:
                step = STEP * direction.reshape(-1, 3)
                rows.append(row)
                forward.append(Geometry(numbers, positions + step))
                backward.append(Geometry(numbers, positions - step))
                values.append(-2 * np.sum(own * step))
        return cls(
            rows=np.array(rows, np.intp),
            forward=forward,
            backward=backward,
            values=np.array(values),
        )
