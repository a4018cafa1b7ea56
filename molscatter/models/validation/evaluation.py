"""What a training run measured on held-out molecules. The report is drawn from it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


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

    @property
    def errors(self) -> NDArray[np.float64]:
        return self.predicted - self.reference

    def scores(self) -> dict[str, float]:
        return {
            "mae": float(np.abs(self.errors).mean()),
            "rmse": float(np.sqrt(np.mean(self.errors**2))),
            "max_error": float(np.abs(self.errors).max()),
            "baseline_mae": float(np.abs(self.baseline - self.reference).mean()),
            "coverage": float(np.mean(np.abs(self.errors) <= self.half_width)),
        }
