"""Array types that all models share, and their least squares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Rows = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type Forces = Sequence[Floats | None]
"""For each molecule, minus the gradient of the target, (atoms, 3), where it is known."""
type State = Mapping[str, Any]
"""All that a fit learned: arrays and numbers by name."""


def atoms_in(forces: Floats | None) -> int:
    return 0 if forces is None else len(forces)


def least_squares(columns: Floats, values: Floats) -> Floats:
    """The weights of a few columns, (samples, columns), which may be dependent."""
    return np.linalg.pinv(columns, rtol=1e-10) @ values
