"""A Gaussian process's solve, and its leave-one-group-out errors."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats


def left_out(precision: Tensor, alpha: Tensor, groups: NDArray[Any]) -> tuple[Tensor, Tensor]:
    """Each sample's error and predictive variance, were its whole group left out of the fit."""
    covariance = (precision * precision.new_tensor(groups[:, None] == groups)).inverse()
    return -covariance @ alpha, covariance.diagonal()


def solve(
    gram: Tensor, target: Tensor, groups: NDArray[Any], noise: float
) -> tuple[Tensor, Floats]:
    """The weights, and the leave-one-group-out errors of the last rows, which have `groups`.

    The noise moves by factors of 3, down or else up, for as long as those errors fall.
    """
    count, diagonal = len(groups), gram.diagonal().clone()

    def attempt(noise: float) -> tuple[float, Tensor, Tensor]:
        gram.diagonal().copy_(diagonal + noise)
        factor, failed = torch.linalg.cholesky_ex(gram)
        if failed or noise < 1e-6:
            return np.inf, target, target
        white = torch.linalg.solve_triangular(factor, target[:, None], upper=False)
        alpha = torch.linalg.solve_triangular(factor.T, white, upper=True)[:, 0]
        precision = torch.cholesky_inverse(factor[-count:, -count:])
        errors = left_out(precision, alpha[-count:], groups)[0]
        return errors.abs().mean().item(), alpha, errors

    while (best := attempt(noise))[0] == np.inf:
        if (noise := 3 * noise) > 1e6:
            raise MolscatterError("the kernel cannot be fitted to these data; try --model ridge")
    for factor in (1 / 3, 3):
        moves = 0
        while (trial := attempt(noise * factor))[0] < 0.999 * best[0]:
            best, noise, moves = trial, noise * factor, moves + 1
        if moves:
            break
    return best[1], best[2].cpu().numpy()
