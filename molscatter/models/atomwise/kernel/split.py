"""Which molecules the kernel's metric may see, and which get a leave-one-out error."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from molscatter.models.arrays import Floats, Mask
from molscatter.models.validation.splits import hold_out

MIN_TO_LEARN = 150  # molecules; with fewer, a learned metric would only overfit
MIN_HELD_OUT = 100  # molecules, where 40% of the data allow it
MAX_HELD_OUT = 1500  # each noise that is tried costs the cube of this
MAX_SCORED = 2500  # the coverage of a 90% interval from n errors varies by 0.3/√n


@dataclass(frozen=True, kw_only=True)
class Split:
    """Masks of whole groups of molecules, each within the next.

    Attributes:
        held: The metric never sees these, so their leave-one-out errors are honest.
        scored: These get an error.
        used: These enter the final solve.
    """

    held: Mask
    scored: Mask
    used: Mask

    @classmethod
    def of(cls, groups: NDArray[Any], *, is_fitted: bool, seed: int) -> Self:
        """`is_fitted`: whether a metric or forces are, which flatters leave-one-out errors."""
        count = len(groups)
        everything = np.ones(count, bool)
        if not is_fitted:
            held = everything
            if count > MAX_SCORED:
                held = hold_out(groups, share=1, most=MAX_SCORED, seed=seed)
            return cls(held=held, scored=held, used=everything)
        share = np.clip(MIN_HELD_OUT / count, 0.15, 0.4)
        held = hold_out(groups, share=share, most=MAX_HELD_OUT, seed=seed)
        scored = hold_out(groups, share=1, most=MAX_SCORED, seed=seed)
        return cls(held=held, scored=held | scored, used=everything)

    @property
    def parts(self) -> tuple[Mask, Mask, Mask]:
        """Those that are only used, those that are also scored, and those that are held out."""
        return self.used & ~self.scored, self.scored & ~self.held, self.held

    def without(self, wrong: Mask) -> Self:
        held, scored, used = self.held & ~wrong, self.scored & ~wrong, self.used & ~wrong
        if not held.any():
            held = scored = used
        return type(self)(held=held, scored=scored, used=used)

    def corrected(self, errors: Floats, variances: Floats) -> Floats:
        """The leave-one-out errors, with those that the metric was fitted to raised to honest size.

        Holding out enough molecules for a steady 90% quantile would starve the metric. One factor
        needs far fewer, and fewer still when each error is first divided by its deviation.
        """
        _, seen, held = self.parts
        if np.count_nonzero(held) < MIN_HELD_OUT / 2 or not seen.any():
            return np.where(held, errors, np.nan)
        standardised = np.abs(errors) / np.sqrt(variances)
        optimism = standardised[held].mean() / (standardised[seen].mean() + 1e-300)
        return np.where(seen, optimism * errors, errors)
