"""What a training run measured on held-out molecules. The report is drawn from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

ARRAYS = ("ids", "reference", "predicted", "baseline", "half_width")


@dataclass(frozen=True)
class Scores:
    """Errors on held-out molecules, in the target's unit."""

    mae: float
    rmse: float
    max_error: float
    baseline_mae: float
    """From the composition alone; for densities, from the free atoms."""
    coverage: float | None = None
    """The share inside their 90% intervals."""

    @classmethod
    def of(
        cls,
        errors: NDArray[np.float64],
        baseline_errors: NDArray[np.float64],
        half_width: NDArray[np.float64] | None = None,
    ) -> Self:
        sizes = np.abs(errors)
        return cls(
            mae=float(sizes.mean()),
            rmse=float(np.sqrt(np.mean(sizes**2))),
            max_error=float(sizes.max()),
            baseline_mae=float(np.abs(baseline_errors).mean()),
            coverage=None if half_width is None else float(np.mean(sizes <= half_width)),
        )


@dataclass(frozen=True)
class Evaluation:
    """Arrays are (molecules,), in the target's unit, each from a model that never saw it."""

    ids: NDArray[np.int64]
    reference: NDArray[np.float64]
    predicted: NDArray[np.float64]
    baseline: NDArray[np.float64]
    """The prediction from the composition alone."""
    half_width: NDArray[np.float64]
    """Half the width of the 90% interval."""
    learning_curve: list[tuple[int, float]] = field(default_factory=list)
    """(training molecules, MAE), on the first fold."""
    terms_curve: list[tuple[int, float]] = field(default_factory=list)
    """(terms, MAE), on the first fold. Only sparse and PLS models have one."""
    importance: dict[str, dict[str, float]] = field(default_factory=dict)
    """For `channel`, `scale` and `l`, each value's share of the prediction. Shares sum to 1."""
    force_mae: float | None = None
    """Of the force components, per Å, where the model learned forces."""

    @staticmethod
    def joined(folds: Sequence["Evaluation"]) -> "Evaluation":
        """All the folds' molecules, with the first one's curves."""
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(fold, name) for fold in folds]) for name in ARRAYS
        }
        known = [fold.force_mae for fold in folds if fold.force_mae is not None]
        return replace(folds[0], **arrays, force_mae=float(np.mean(known)) if known else None)

    @property
    def errors(self) -> NDArray[np.float64]:
        return self.predicted - self.reference

    def scores(self) -> Scores:
        return Scores.of(self.errors, self.baseline - self.reference, self.half_width)
