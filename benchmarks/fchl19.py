"""The peer in accuracy.py: FCHL19 (Christensen et al. 2020), which needs `pip install qmllib`.

qmllib's kernel is a scalar loop that would take hours on these sets. So the features are qmllib's,
and the same kernel is computed by matrix products, after a check against qmllib's on a sample.
"""

import time

import numpy as np
import torch
from qmllib.kernels import get_local_symmetric_kernel
from qmllib.representations import generate_fchl19

from molscatter.features.batch import chunks
from molscatter.models.arrays import least_squares
from molscatter.models.composition import Composition

WIDTH = 4.0
SAMPLE = 200


def local_kernel(features, molecules):
    """Σ exp(−|x − x'|² / 2σ²) over the pairs of atoms of one element."""
    kernel = torch.zeros(len(molecules), len(molecules), dtype=torch.float64)
    numbers = np.concatenate([m.numbers for m in molecules])
    owners = torch.from_numpy(np.repeat(np.arange(len(molecules)), list(map(len, features))))
    points = torch.from_numpy(np.concatenate(features) / WIDTH)
    for element in np.unique(numbers):
        x, owner = points[numbers == element], owners[numbers == element]
        halves, counts = x.square().sum(1) / 2, owner.unique_consecutive(return_counts=True)[1]
        edges = [0, *counts.cumsum(0).tolist()]
        blocks = [slice(edges[run.start], edges[run.stop]) for run in chunks(counts.tolist(), 1000)]
        for index, rows in enumerate(blocks):
            strip = kernel.new_zeros(len(kernel), rows.stop - rows.start)
            for others in blocks[: index + 1]:
                block = torch.addmm(-halves[others, None] - halves[rows], x[others], x[rows].T)
                strip.index_add_(0, owner[others], block.exp_())
            kernel.index_add_(0, owner[rows], strip.T.contiguous())
    return (kernel.tril() + kernel.tril(-1).T).numpy()


def fchl19(target, training, test):
    """On our composition baseline, with its ridge tuned on training data."""
    start, molecules = time.monotonic(), training + test
    baseline = Composition.of(molecules)
    elements = list(baseline.elements)
    features = [generate_fchl19(m.numbers, m.positions, elements=elements) for m in molecules]
    kernel = local_kernel(features, molecules)
    counts, y = baseline.columns(molecules), np.array([m.properties[target] for m in molecules])

    def errors(fit, held, ridge):
        rest = y - counts @ least_squares(counts[fit], y[fit])
        alpha = np.linalg.solve(kernel[np.ix_(fit, fit)] + ridge * np.eye(len(fit)), rest[fit])
        return np.abs(kernel[np.ix_(held, fit)] @ alpha - rest[held])

    folds = np.array([m.properties.get("fold", 0) for m in training] + [1] * len(test))
    results = []
    for fold in [1] if test else np.unique(folds):
        fit, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        inner = np.setdiff1d(fit, fit[::8]), fit[::8]
        ridge = min((1e-8, 1e-6, 1e-4), key=lambda ridge: errors(*inner, ridge).mean())
        results.append(errors(fit, held, ridge))
    seconds = time.monotonic() - start

    pad = max(map(len, few := features[:SAMPLE]))
    padded = np.array([np.pad(x, ((0, pad - len(x)), (0, 0))) for x in few])
    start = time.monotonic()
    theirs = get_local_symmetric_kernel(padded, [m.numbers for m in molecules[:SAMPLE]], WIDTH)
    own_seconds = time.monotonic() - start
    np.testing.assert_allclose(kernel[:SAMPLE, :SAMPLE], theirs, rtol=1e-9)
    return (
        f"FCHL19: MAE {np.concatenate(results).mean():.3f} in {seconds:.0f} s by matrix products; "
        f"qmllib's own kernel takes {own_seconds:.1f} s on {len(few)} molecules, which scales to "
        f"{own_seconds * (len(molecules) / len(few)) ** 2:.0f} s"
    )
