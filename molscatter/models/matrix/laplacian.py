"""Kernel ridge regression with a Laplacian kernel: the usual model for Coulomb matrices."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats, Mask, Rows, least_squares
from molscatter.models.matrix.formulas import ROWS_AT_ONCE, copy_distances, laplacian_kernel
from molscatter.models.matrix.kinds import LAPLACIAN
from molscatter.models.matrix.regressor import MatrixRegressor, Table
from molscatter.models.regressor import Outcome
from molscatter.models.solvers.outliers import Outliers
from molscatter.models.validation.splits import group_order, hold_out

TUNED_ON = 800  # samples; each of the 20 settings takes a solve
WIDTHS = (0.3, 1.0, 3.0, 10.0, 30.0)  # in mean distances
RIDGES = (1e-8, 1e-6, 1e-4, 1e-2)


class Laplacian(MatrixRegressor):
    """k(x, y) = exp(−‖x − y‖₁ / width), with the width and the penalty chosen on held-out samples.

    Args:
        copies: How many versions of a sample a row holds, side by side. The kernel is the mean
            over all pairs of their versions.
        drop_outliers: Whether to leave out labels that the others contradict.
    """

    kind = LAPLACIAN

    def __init__(self, copies: int = 1, drop_outliers: bool = True) -> None:
        self.copies = copies
        self.drop_outliers = drop_outliers

    def _fit(self, samples: Table) -> Outcome:
        if not LAPLACIAN.holds(len(samples.values), atoms=0):
            raise MolscatterError(f"the model 'laplacian' takes at most {LAPLACIAN.limits}")
        if samples.forces is not None:
            raise MolscatterError("the Laplacian kernel is not smooth, so it takes no forces")
        return super()._fit(samples)

    def _gram(self, samples: Table, rows: Rows) -> Floats:
        first_copies = torch.from_numpy(self._points(samples, rows)[:, :1].copy())
        distances = copy_distances(first_copies, first_copies)
        return laplacian_kernel(distances, np.median(WIDTHS) * _mean(distances)).numpy()

    def _fit_without(self, samples: Table, outliers: Outliers) -> Outcome:
        trusted = ~outliers.mask
        rows = np.flatnonzero(trusted)
        baseline, groups = samples.baseline[rows], samples.groups[rows]
        offsets = least_squares(baseline, samples.values[rows])
        target = torch.tensor(samples.values[rows] - baseline @ offsets)
        self.landmarks_ = self._points(samples, rows)
        points = torch.from_numpy(self.landmarks_)
        self.width_, ridge = _tune(points, target, groups)

        kernel = _kernel_matrix(points, self.width_)
        self.weights_ = _solve(kernel, ridge, target).numpy()
        held = hold_out(groups, share=0.1, most=1000)
        residuals = np.full(len(trusted), np.nan)
        residuals[rows[held]] = _held_out_errors(kernel, ridge, target, held)
        return Outcome(baseline_weights=offsets, residuals=residuals, wrong=~trusted)

    def _points(self, samples: Table, rows: Rows) -> Floats:
        """(rows, copies, columns)."""
        return samples.inputs[rows].reshape(len(rows), self.copies, -1)


def _tune(points: Tensor, target: Tensor, groups: NDArray[Any]) -> tuple[float, float]:
    """The best width and penalty."""
    rows = np.argsort(group_order(groups, seed=1), kind="stable")
    if len(np.unique(groups[rows[:TUNED_ON]])) > 1:
        rows = rows[:TUNED_ON]
    held = hold_out(groups[rows], share=0.2, most=TUNED_ON)
    distances = copy_distances(points[rows], points[rows])
    trials = []
    for width in np.multiply(WIDTHS, _mean(distances)).tolist():
        kernel = laplacian_kernel(distances, width)
        for ridge in RIDGES:
            errors = _held_out_errors(kernel, ridge, target[rows], held)
            trials.append((np.abs(errors).mean(), width, ridge))
    _, width, ridge = min(trials)
    return width, ridge


def _mean(distances: Tensor) -> float:
    """By NumPy, whose sum does not depend on the number of threads."""
    return float(distances.numpy().mean(dtype=float)) + 1e-30


def _kernel_matrix(points: Tensor, width: float) -> Tensor:
    kernel = torch.zeros(len(points), len(points), dtype=torch.float64)
    for start in range(0, len(points), ROWS_AT_ONCE):
        stop = start + ROWS_AT_ONCE
        distances = copy_distances(points[start:stop], points[:stop])
        kernel[start:stop, :stop] = laplacian_kernel(distances, width)
    return kernel.tril() + kernel.tril(-1).T


def _held_out_errors(kernel: Tensor, ridge: float, target: Tensor, held: Mask) -> Floats:
    tested = torch.from_numpy(held)
    weights = _solve(kernel[~tested][:, ~tested], ridge, target[~tested])
    return (kernel[tested][:, ~tested] @ weights - target[tested]).numpy()


def _solve(kernel: Tensor, ridge: float, target: Tensor) -> Tensor:
    return torch.linalg.solve(kernel + ridge * torch.eye(len(kernel)).to(kernel), target)
