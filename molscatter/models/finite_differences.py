"""Forces as differences of energy, for the regressors that are linear in what they fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from molscatter.models.arrays import Floats, Forces
from molscatter.molecules.geometry import Structure

STEP = 0.05  # Å, shared among all coordinates; a central difference is then good to about 0.1%
MAX_DIFFERENCES = 3000


class Displaced(NamedTuple):
    numbers: NDArray[np.integer]
    positions: Floats


@dataclass(frozen=True)
class FiniteDifferences:
    """E(ahead) − E(behind) = values, along orthogonal random directions about each of `rows`."""

    rows: NDArray[np.intp]
    ahead: list[Structure]
    behind: list[Structure]
    values: Floats

    @classmethod
    def of(cls, structures: Sequence[Structure], forces: Forces) -> "FiniteDifferences":
        random = np.random.default_rng(0)
        known = [(row, own) for row, own in enumerate(forces) if own is not None]
        known = [known[index] for index in random.permutation(len(known))[:MAX_DIFFERENCES]]
        rows, values = [], []
        ahead: list[Structure] = []
        behind: list[Structure] = []
        for row, own in known:
            numbers, positions = structures[row].numbers, structures[row].positions
            count = min(own.size, MAX_DIFFERENCES // len(known))
            for direction in np.linalg.qr(random.normal(size=(own.size, count)))[0].T:
                step = STEP * direction.reshape(-1, 3)
                rows.append(row)
                ahead.append(Displaced(numbers, positions + step))
                behind.append(Displaced(numbers, positions - step))
                values.append(-2 * np.sum(own * step))
        return cls(np.array(rows, np.intp), ahead, behind, np.array(values))
