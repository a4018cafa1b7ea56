"""The error to reach, and how many more labels the learning curve asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from molscatter.steps.active.errors import Errors

MIN_TESTED = 20  # with fewer, luck would meet a goal
# The error falls as n^-exponent, by 0.4 to 0.7 on QM7 and QM9. This prior carries a short curve.
PRIOR_EXPONENT, PRIOR_SPREAD = 0.5, 0.15
POINT_SPREAD = 2.5  # over √n, that of log MAE on the test set that goes with n training molecules
FLAT = 0.1  # an exponent
FARTHEST = 100  # times the present data; no curve holds that far


@dataclass(frozen=True)
class Goal:
    """Test MAEs, of the target in its unit and of force components in kcal/mol/Å."""

    mae: float | None = None
    force_mae: float | None = None

    def __bool__(self) -> bool:
        return bool(self.mae or self.force_mae)

    def excess(self, errors: Errors) -> float:
        """The larger of error / goal; infinite if either is not measured, and 0 without a goal."""
        pairs = (errors.mae, self.mae), (errors.force_mae, self.force_mae)
        return max((inf if e is None else e / goal for e, goal in pairs if goal), default=0.0)

    def is_met(self, errors: Errors) -> bool:
        return not self or (self.excess(errors) < 1 and errors.tested >= MIN_TESTED)


def growth_needed(curve: Sequence[tuple[int, float]], excess: float) -> float:
    """The factor on the data that divides the error by `excess`; infinite if it is out of reach.

    Args:
        curve: (training molecules, MAE), in ascending order.
        excess: The present error over the wanted one.
    """
    if excess <= 1:
        return 1.0
    exponent = _exponent([(n, mae) for n, mae in curve if mae > 0])
    if exponent < FLAT or excess > FARTHEST**exponent:
        return inf
    return float(excess ** (1 / exponent))


def _exponent(curve: Sequence[tuple[int, float]]) -> float:
    if not curve:
        return PRIOR_EXPONENT
    sizes, errors = np.array(curve).T
    weights = sizes / POINT_SPREAD**2
    spans = np.log(sizes) - np.average(np.log(sizes), weights=weights)
    falls = -(weights * spans) @ np.log(errors) + PRIOR_EXPONENT / PRIOR_SPREAD**2
    return float(falls / (weights @ spans**2 + 1 / PRIOR_SPREAD**2))
