"""Kernel ridge regression with a Laplacian kernel: the usual model for Coulomb matrices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats, least_squares
from molscatter.models.formulas import copy_distances
from molscatter.models.linear import MatrixRegressor
from molscatter.models.splits import group_order, hold_out

MAX_SAMPLES = 20_000  # two matrices of this size take 6 GB
TUNED_ON = 1500
WIDTHS = (1.0, 3.0, 10.0, 30.0)  # in mean distances
RIDGES = (1e-8, 1e-6, 1e-4, 1e-2)


class Laplacian(MatrixRegressor):
    """k(x, y) = exp(−‖x − y‖₁ / width).

    With `copies`, a row holds that many versions of a sample side by side. The kernel is then the
    mean over one sample's first version against the other's further ones (Hansen et al. 2013).
    """

    name = "laplacian"

    def __init__(self, copies: int = 1) -> None:
        self.copies = copies

    def _fit(self, X: Floats, y: Floats, groups: NDArray[Any], baseline: Floats) -> None:
        if len(y) > MAX_SAMPLES:
            raise MolscatterError(f"the model 'laplacian' takes at most {MAX_SAMPLES} molecules")
        self.landmarks_ = np.array(X).reshape(len(y), self.copies, -1)
        self.baseline_weights_ = least_squares(baseline, y)
        points, target = (
            torch.tensor(self.landmarks_),
            torch.tensor(y - baseline @ self.baseline_weights_),
        )

        rows = np.argsort(group_order(groups, seed=1), kind="stable")
        rows = rows[:TUNED_ON] if len(np.unique(groups[rows[:TUNED_ON]])) > 1 else rows
        held = torch.from_numpy(hold_out(groups[rows], 0.2, TUNED_ON))
        distances = copy_distances(points[rows], points[rows])
        trials = []
        for factor in WIDTHS:
            kernel = _kernel(distances, width := factor * distances.mean().item() + 1e-30)
            for ridge in RIDGES:
                weights = _solve(kernel[~held][:, ~held], ridge, target[rows][~held])
                errors = kernel[held][:, ~held] @ weights - target[rows][held]
                trials.append((errors.abs().mean().item(), width, ridge))
        _, self.width_, ridge = min(trials)

        kernel = torch.cat([_kernel(block, self.width_) for block in _strips(points)])
        kernel = kernel.tril() + kernel.tril(-1).T
        self.weights_ = _solve(kernel, ridge, target).numpy()
        last = torch.from_numpy(hold_out(groups, 0.1, 1000))
        weights = _solve(kernel[~last][:, ~last], ridge, target[~last])
        self.residuals_ = np.full(len(y), np.nan)
        self.residuals_[last] = kernel[last][:, ~last] @ weights - target[last]


def _strips(points: Tensor) -> Iterator[Tensor]:
    """Rows of the distances up to the diagonal, and zeros past it."""
    for start in range(0, len(points), 200):
        strip = copy_distances(points[start : start + 200], points[: start + 200])
        yield torch.nn.functional.pad(strip, (0, len(points) - strip.shape[2]))


def _kernel(distances: Tensor, width: float) -> Tensor:
    return torch.exp(-distances.double() / width).mean(0)


def _solve(kernel: Tensor, ridge: float, target: Tensor) -> Tensor:
    """By LU, since the mean over copies need not be positive definite."""
    return torch.linalg.solve(kernel + ridge * torch.eye(len(kernel)).to(kernel), target)
