"""How an atom's electrons divide into core and valence."""

import numpy as np
from numpy.typing import NDArray

CLOSED_SHELLS = np.array([0, 2, 10, 18, 36, 54, 86, 118])


def period(numbers: NDArray[np.int64]) -> NDArray[np.intp]:
    return np.searchsorted(CLOSED_SHELLS, numbers)


def electron_counts(numbers: NDArray[np.int64]) -> dict[str, NDArray[np.int64]]:
    row = period(numbers)
    # In the p block, the filled d and f shells belong to the core too.
    in_p_block = CLOSED_SHELLS[row] - numbers < 6
    core = np.maximum(CLOSED_SHELLS[row - 1], (CLOSED_SHELLS[row] - 8) * in_p_block)
    return {"nuclear": numbers, "valence": numbers - core, "core": core}
