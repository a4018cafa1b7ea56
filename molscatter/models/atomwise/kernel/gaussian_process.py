"""A Gaussian process's solve, and its leave-one-group-out errors."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats

MIN_NOISE = 1e-6  # the round-off of a kernel in float32
MAX_NOISE = 1e6
NOISE_FACTOR = 3
MIN_GAIN = 1e-3  # the share by which a change of noise must lower the error


class Solution(NamedTuple):
    weights: Tensor
    corner: Tensor
    """The last rows and columns of the Cholesky factor."""

    def held_out(self, groups: NDArray[Any]) -> tuple[Floats, Floats]:
        """The errors and predictive variances of the last observations, which have these groups."""
        count = len(groups)
        precision = torch.cholesky_inverse(self.corner[-count:, -count:])
        errors, variances = leave_groups_out(precision, self.weights[-count:], groups)
        return errors.cpu().numpy(), variances.cpu().numpy()


def leave_groups_out(
    precision: Tensor, weights: Tensor, groups: NDArray[Any]
) -> tuple[Tensor, Tensor]:
    """Each sample's error and predictive variance, were its whole group left out of the fit."""
    if len(np.unique(groups)) == len(groups):
        return -weights / precision.diagonal(), 1 / precision.diagonal()
    covariance = (precision * precision.new_tensor(groups[:, None] == groups)).inverse()
    return -covariance @ weights, covariance.diagonal()


def solve(
    gram: Tensor, values: Tensor, *, held_groups: NDArray[Any], noise: float, scored: int
) -> Solution:
    """Fit all the values, at the noise that gives the last ones the least held-out error.

    Args:
        gram: The kernel, whose diagonal is overwritten.
        values: (observations,).
        held_groups: The groups of the last observations, which have no members among the others.
        noise: Where the search starts. It moves down, or else up, while the error falls.
        scored: For how many of the last observations the solution can give errors.
    """
    diagonal = gram.diagonal().clone()

    def attempt(noise: float) -> tuple[float, Solution | None]:
        if not MIN_NOISE <= noise <= MAX_NOISE:
            return np.inf, None
        gram.diagonal().copy_(diagonal + noise)
        factor, failed = torch.linalg.cholesky_ex(gram)
        if failed:
            return np.inf, None
        whitened = torch.linalg.solve_triangular(factor, values[:, None], upper=False)
        weights = torch.linalg.solve_triangular(factor.T, whitened, upper=True)[:, 0]
        solution = Solution(weights, factor[-scored:, -scored:].clone())
        errors, _ = solution.held_out(held_groups)
        return np.abs(errors).mean(), solution

    least, best = attempt(noise)
    while best is None:
        noise *= NOISE_FACTOR
        if not noise <= MAX_NOISE:
            raise MolscatterError("the kernel cannot be fitted to these data; try --model ridge")
        least, best = attempt(noise)
    first = best
    for factor in (1 / NOISE_FACTOR, NOISE_FACTOR):
        error, trial = attempt(noise * factor)
        while trial is not None and error < (1 - MIN_GAIN) * least:
            least, best, noise = error, trial, noise * factor
            error, trial = attempt(noise * factor)
        if best is not first:
            break
    return best
