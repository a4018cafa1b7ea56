"""Finding wrong labels: those that a Gaussian process on the others contradicts.

With the precision matrix P, sample i's leave-one-out error is (Py)ᵢ / Pᵢᵢ and its predictive
variance is 1 / Pᵢᵢ. Its score is that error in standard deviations. A rare molecule has a large
error but also a large variance, so its label is kept. The baseline has a flat prior, so the only
molecule with some element cannot be doubted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.ndimage import median_filter

from molscatter.models.arrays import Floats, Mask, Rows, least_squares
from molscatter.models.solvers.threads import Threads

BLOCK = 1000  # samples judged together; the cost for each grows with the square of this
MIN_SAMPLES = 20  # with fewer, the typical error is itself unknown
MAX_SHARE = 0.15  # of a block; more would be no outliers, but a second population
NOISES = 10 ** np.arange(2, -8.1, -0.5)  # in mean eigenvalues of the kernel
PEERS = 100  # the median of so many errors is good to about 12%
RESOLUTION = 1e-3  # of the labels' spread; where a fit is closer, its errors say nothing of them

# Scores. The tails are far heavier than a Gaussian's: in samples of QM7, QM9 and QM7-X, right
# labels scored up to 17 in a fixed kernel, and up to about 10 in a metric fitted to them.
DOUBTFUL = 5.0  # not used as evidence against others
SUSPECT = 12.0  # not used to learn a metric, which would bend to fit it
WRONG_IN_FITTED_MODEL = 15.0
WRONG_IN_FIXED_KERNEL = 20.0
GROSS = 100.0

_MEDIAN_OF_GAUSSIAN = 0.6745  # of its absolute value, in standard deviations
_UNJUDGED = 1e-10  # a precision below this means that the baseline alone fits the sample


@dataclass(frozen=True)
class Outliers:
    """The labels that a Gaussian process on the others contradicts.

    Attributes:
        errors: (samples,): its prediction minus the label for those, and 0 for the others.
    """

    errors: Floats

    @property
    def mask(self) -> Mask:
        return self.errors != 0

    def confirmed(self, errors: Floats, held_out_errors: Floats) -> Mask:
        """The mask, without the labels that a better model explains.

        Args:
            errors: That model's, on the outliers alone, which it has not seen.
            held_out_errors: Its errors on other samples that it has not seen.
        """
        unusual = WRONG_IN_FITTED_MODEL * _spread(held_out_errors)
        mask = self.mask
        mask[self.mask] = np.abs(errors) > np.minimum(unusual, np.abs(self.errors[self.mask]) / 3)
        return mask


def find_outliers(
    gram_of: Callable[[Rows], Floats],
    *,
    values: Floats,
    baseline: Floats,
    threads: Threads,
    threshold: float = WRONG_IN_FIXED_KERNEL,
) -> Outliers:
    """The labels that the others contradict.

    Args:
        gram_of: The kernel matrix of some rows.
        values: (samples,), the labels.
        baseline: (samples, columns). Samples that are alike in it are judged together.
        threads: They share out the blocks.
        threshold: The score above which a label is wrong.
    """
    errors = np.zeros(len(values))
    if len(values) < MIN_SAMPLES:
        return Outliers(errors)
    order = np.lexsort(baseline.T)
    blocks = np.array_split(order, int(np.ceil(len(values) / BLOCK)))

    def errors_in(rows: Rows) -> Floats:
        return _outliers_of_block(gram_of(rows), values[rows], baseline[rows], threshold)

    errors[order] = np.concatenate(threads.map(errors_in, blocks))
    return Outliers(errors)


def _outliers_of_block(gram: Floats, values: Floats, baseline: Floats, threshold: float) -> Floats:
    """Gross errors hide lesser ones in their round-off, so it starts again after finding any."""
    found = np.zeros(len(values))
    while True:
        rows = np.flatnonzero(found == 0)
        target = values[rows] - baseline[rows] @ least_squares(baseline[rows], values[rows])
        if target.std() <= 1e-9 * np.abs(values[rows]).max():
            return np.zeros(len(values))  # nothing is left to learn, so they were the signal
        spectrum = _Spectrum.of(gram[np.ix_(rows, rows)], baseline[rows])
        allowed = int(MAX_SHARE * len(values) - np.count_nonzero(found))
        doubted, errors, scores = _examine(spectrum, target, allowed)
        failed = scores > threshold
        found[rows[doubted[failed]]] = errors[failed]
        if not (scores > GROSS).any():
            return found


class _Spectrum(NamedTuple):
    """Of a kernel matrix off the span of the baseline. The eigenvalues have a mean of 1."""

    eigenvalues: Floats
    vectors: Floats

    @classmethod
    def of(cls, gram: Floats, baseline: Floats) -> "_Spectrum":
        span = scipy.linalg.orth(baseline, rcond=1e-10)
        gram = gram - span @ (span.T @ gram)
        gram -= (gram @ span) @ span.T
        eigenvalues, vectors = scipy.linalg.eigh(gram, overwrite_a=True, driver="evd")
        eigenvalues = eigenvalues.clip(0)
        return cls(eigenvalues / (eigenvalues.mean() + 1e-300), vectors - span @ (span.T @ vectors))

    def best_noise(self, values: Floats) -> float:
        """That of the least leave-one-out errors, at their upper quartile."""
        inverses = 1 / (self.eigenvalues[:, None] + NOISES)
        weights = self.vectors @ ((values @ self.vectors)[:, None] * inverses)
        errors = weights / (np.square(self.vectors) @ inverses + _UNJUDGED)
        return NOISES[np.quantile(np.abs(errors), 0.75, axis=0).argmin()]

    def precision(self, noise: float) -> Floats:
        root = self.vectors / np.sqrt(self.eigenvalues + noise)
        return root @ root.T


def _examine(spectrum: _Spectrum, values: Floats, most: int) -> tuple[Rows, Floats, Floats]:
    """The doubted rows, with their errors and scores, at a noise that they have not inflated."""
    noise = spectrum.best_noise(values)
    doubted = np.empty(0, np.intp)
    while True:
        precision = spectrum.precision(noise)
        doubted = _doubted(precision, values, first=doubted, most=most)
        errors, scores = _judge(precision, values, doubted)
        mended = values.copy()
        mended[doubted] += errors
        lower = spectrum.best_noise(mended)
        if lower >= noise:
            return doubted, errors, scores
        noise = lower


def _doubted(precision: Floats, values: Floats, *, first: Rows, most: int) -> Rows:
    """Set aside `first`, then the worst labels one by one: each spoils its neighbours' errors."""
    weights, diagonal = precision @ values, precision.diagonal().copy()
    removed = np.zeros((most, len(values)))  # the rows of a partial Cholesky factor
    doubted: list[int] = []
    for step in range(most):
        worst = first[step] if step < len(first) else _most_doubtful(weights, diagonal)
        if worst is None:
            break
        doubted.append(worst)
        column = precision[worst] - removed[:step, worst] @ removed[:step]
        weights -= column * (weights[worst] / diagonal[worst])
        removed[step] = column / np.sqrt(diagonal[worst])
        diagonal -= removed[step] ** 2
        diagonal[worst] = 0
    return np.array(doubted, np.intp)


def _most_doubtful(weights: Floats, diagonal: Floats) -> int | None:
    judged = np.flatnonzero(diagonal > _UNJUDGED)
    if len(judged) < MIN_SAMPLES // 2:
        return None
    deviations = diagonal[judged] ** -0.5
    standardised = np.abs(weights[judged]) * deviations
    is_doubtful = standardised > DOUBTFUL * _scales(deviations, standardised, at=deviations)
    if not is_doubtful.any():
        return None
    return int(judged[is_doubtful][standardised[is_doubtful].argmax()])


def _judge(precision: Floats, values: Floats, doubted: Rows) -> tuple[Floats, Floats]:
    """The errors and scores of the doubted labels, given only the others."""
    covariance = np.linalg.inv(precision[np.ix_(doubted, doubted)])
    regression = covariance @ precision[doubted]
    errors = -regression @ values
    mended = values.copy()
    mended[doubted] += errors

    diagonal = precision.diagonal() - np.sum(precision[doubted] * regression, axis=0)
    diagonal[doubted] = 0
    judged = diagonal > _UNJUDGED
    if not judged.any():
        return errors, np.zeros(len(doubted))
    deviations = diagonal[judged] ** -0.5
    standardised = (precision @ mended)[judged] * deviations
    own = np.sqrt(covariance.diagonal())
    scales = own * _scales(deviations, standardised, at=own)
    return errors, np.abs(errors) / np.maximum(scales, RESOLUTION * values.std())


def _scales(deviations: Floats, standardised: Floats, at: Floats) -> Floats:
    """The standardised error to expect at some predictive deviations, from those of the samples.

    Samples that have near copies are fitted better than the process claims, and novel ones worse.
    So it also asks those with the next larger deviations, and allows more beyond them all.
    """
    order = np.argsort(deviations)
    window = min(PEERS, len(order) // 2 + 1)
    centred = median_filter(np.abs(standardised[order]), window) / _MEDIAN_OF_GAUSSIAN
    local = centred[np.minimum(np.arange(len(order)), len(order) - window) + window // 2]
    beyond = (at / np.median(deviations[order[-window:]])).clip(min=1)
    scales = np.interp(at, deviations[order], local) * np.sqrt(beyond)
    return scales.clip(min=_spread(standardised))


def _spread(errors: Floats) -> float:
    """The standard deviation of a Gaussian that has the same median absolute value."""
    return float(np.median(np.abs(errors)) / _MEDIAN_OF_GAUSSIAN)
