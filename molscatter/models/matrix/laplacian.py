"""Kernel ridge regression with a Laplacian kernel: the usual model for Coulomb matrices."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats, least_squares
from molscatter.models.matrix.formulas import ROWS_AT_ONCE, copy_distances, laplacian_kernel
from molscatter.models.matrix.linear import MatrixRegressor
from molscatter.models.validation.splits import group_order, hold_out

MAX_SAMPLES = 20_000  # two matrices of this size take 6 GB
TUNED_ON = 800
WIDTHS = (0.3, 1.0, 3.0, 10.0, 30.0)  # in mean distances
RIDGES = (1e-8, 1e-6, 1e-4, 1e-2)


class Laplacian(MatrixRegressor):
    """k(x, y) = exp(−‖x − y‖₁ / width).

    With `copies`, a row holds that many versions of a sample side by side. The kernel is then the
    mean over all pairs of their versions.
    """

    name = "laplacian"

    def __init__(self, copies: int = 1) -> None:
        self.copies = copies

    def _fit(
        self, X: Floats, y: Floats, groups: NDArray[Any], baseline: Floats, forces: Any
    ) -> None:
        if len(y) > MAX_SAMPLES:
            raise MolscatterError(f"the model 'laplacian' takes at most {MAX_SAMPLES} molecules")
        self.landmarks_ = np.array(X).reshape(len(y), self.copies, -1)
        self.baseline_weights_ = least_squares(baseline, y)
        points = torch.tensor(self.landmarks_)
        target = torch.tensor(y - baseline @ self.baseline_weights_)

        rows = np.argsort(group_order(groups, seed=1), kind="stable")
        rows = rows[:TUNED_ON] if len(np.unique(groups[rows[:TUNED_ON]])) > 1 else rows
        held = torch.from_numpy(hold_out(groups[rows], 0.2, TUNED_ON))
        distances = copy_distances(points[rows], points[rows])
        trials = []
        for factor in WIDTHS:
            kernel = laplacian_kernel(distances, width := factor * distances.mean().item() + 1e-30)
            for ridge in RIDGES:
                weights = _solve(kernel[~held][:, ~held], ridge, target[rows][~held])
                errors = kernel[held][:, ~held] @ weights - target[rows][held]
                trials.append((errors.abs().mean().item(), width, ridge))
        _, self.width_, ridge = min(trials)

        kernel = _gram(points, self.width_)
        self.weights_ = _solve(kernel, ridge, target).numpy()
        last = torch.from_numpy(hold_out(groups, 0.1, 1000))
        weights = _solve(kernel[~last][:, ~last], ridge, target[~last])
        self.residuals_ = np.full(len(y), np.nan)
        self.residuals_[last] = kernel[last][:, ~last] @ weights - target[last]


def _gram(points: Tensor, width: float) -> Tensor:
    kernel = torch.zeros(len(points), len(points), dtype=torch.float64)
    for start in range(0, len(points), ROWS_AT_ONCE):
        stop = start + ROWS_AT_ONCE
        distances = copy_distances(points[start:stop], points[:stop])
        kernel[start:stop, :stop] = laplacian_kernel(distances, width)
    return kernel.tril() + kernel.tril(-1).T


def _solve(kernel: Tensor, ridge: float, target: Tensor) -> Tensor:
    return torch.linalg.solve(kernel + ridge * torch.eye(len(kernel)).to(kernel), target)
