"""A batch of labels, chosen as a whole under a Gaussian process."""

import numpy as np
from scipy.linalg import LinAlgError, blas, cholesky, solve_triangular

from molscatter.models.arrays import Floats, Rows

# These were chosen on QM7, outside the benchmark's test set.
NOISE = 3e-4  # beside an atom's kernel of 1 with itself; about what `Kernel` learns
POWER = 1.8  # of the errors whose sum is lowered: between the MAE's and the RMSE's
REWEIGHT_EVERY = 10  # choices; the weights change slowly, and cost more than a choice does


def most_informative(
    kernel: Floats,
    *,
    known: int,
    count: int,
    costs: Floats | None = None,
    rehearsal: tuple[Floats, Floats] | None = None,
) -> Rows:
    """One by one, the candidate whose label is expected to lower the others' errors most.

    The candidates' errors have the posterior covariance C and a mean r. A label at i, whose error
    is e_i, changes that of j by −C_ji e_i / C_ii. Its worth is the expected fall of Σ w_j e_j² over
    j ≠ i, which is large for a molecule that is uncertain and stands for many. C and r take in each
    choice, so the next one differs from it.

    MaxDet and LCMD (Zaverkin et al. 2022) go by C_ii alone, or by distances. They spend more labels
    on oddities, which raises the mean error.

    Args:
        kernel: Between the labelled molecules and then the candidates.
        known: The number of labelled ones.
        count: How many to choose, up to the number of candidates.
        costs: (candidates,), by which each worth is divided.
        rehearsal: The labels, (known,), and a cheap estimate of them for all the molecules. Where
            the process misses the estimate, it will miss the label. Without this, r is 0.

    Returns:
        Rows among the candidates, in the order of their choice.
    """
    factor, noise = _factor(kernel[:known, :known])
    explained = solve_triangular(factor, kernel[:known, known:], lower=True)
    # In the order that BLAS updates in place.
    covariance = np.asfortranarray(kernel[known:, known:] - explained.T @ explained)
    means = np.zeros(len(covariance))
    if rehearsal:
        means = _expected_errors(
            factor, explained, covariance.diagonal().clip(0) + noise, *rehearsal
        )
    chosen: list[int] = []
    for step in range(count):
        own = covariance.diagonal().clip(0)
        variances = own + noise
        if step % REWEIGHT_EVERY == 0:
            weights = (means**2 + variances) ** (POWER / 2 - 1)
            squares = np.einsum("ji,ji,j->i", covariance, covariance, weights)
        shifts = means / variances
        aligned = covariance @ (weights * means) - own * weights * means
        worth = 2 * shifts * aligned + (1 / variances - shifts**2) * (squares - weights * own**2)
        if costs is not None:
            worth = worth.clip(0) / costs
        worth[chosen] = -np.inf
        best = int(worth.argmax())
        chosen.append(best)

        # C loses `part` times itself, and the sums of its squares follow without another pass.
        means = means - shifts[best] * covariance[:, best]
        part = covariance[:, best] / np.sqrt(variances[best])
        weighted = weights * part
        squares += part * (part * (weighted @ part) - 2 * (covariance @ weighted))
        covariance = blas.dger(-1.0, part, part, a=covariance, overwrite_a=True)
    return np.array(chosen, np.intp)


def _factor(kernel: Floats) -> tuple[Floats, float]:
    """The lower Cholesky factor, and the noise that it includes."""
    noise = NOISE
    while True:
        try:
            return cholesky(kernel + noise * np.eye(len(kernel)), lower=True), noise
        except LinAlgError:  # the round-off of large molecules' kernel has outgrown the noise
            noise *= 3


def _expected_errors(
    factor: Floats, explained: Floats, variances: Floats, labels: Floats, estimates: Floats
) -> Floats:
    """What the process misses of the candidates' estimates, on the scale of their `variances`.

    It counts only as far as the labels' leave-one-out errors go with those of their estimates.
    """
    inverse = solve_triangular(factor, np.eye(len(factor)), lower=True)
    whitened = inverse @ np.column_stack([labels, estimates[: len(labels)]])
    of_labels, of_estimates = (inverse.T @ whitened).T / np.linalg.norm(inverse, axis=0)
    missed = estimates[len(labels) :] - explained.T @ whitened[:, 1]
    sizes = np.linalg.norm(of_labels) * np.linalg.norm(of_estimates)
    sizes *= np.sqrt(np.mean(missed**2 / variances))
    return missed * (of_labels @ of_estimates) / sizes if sizes else 0 * missed
