"""Fitting the network to energies, and to forces where there are any."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from molscatter.features.batch import Batch
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats, least_squares
from molscatter.models.atomwise.regressor import AtomwiseRegressor
from molscatter.models.optimizer import SoapOptimizer
from molscatter.models.validation.splits import hold_out
from molscatter.molecules.geometry import Structure
from molscatter.output.progress import progress_bar


class Neural(AtomwiseRegressor):
    """A `Network`, trained on a smoothed absolute error at a rate that falls linearly to zero.

    By default the epochs fall as the data grow: 32 for 100,000 molecules, 80 for 10,000.
    A force error of 1 per Å on each coordinate costs as much as an error of `force_weight`.
    """

    name = "neural"

    def __init__(
        self,
        readouts: Readouts = Readouts(),  # noqa: B008
        width: int = 12,
        rows: int = 6,
        hidden: int = 128,
        charges: int = 3,
        shells: int = 2,
        epochs: int | None = None,
        rate: float = 8e-3,
        decay: float = 0.01,
        force_weight: float = 3.0,
        random_state: int = 0,
    ) -> None:
        self.readouts = readouts
        self.width = width
        self.rows = rows
        self.hidden = hidden
        self.charges = charges
        self.shells = shells
        self.epochs = epochs
        self.rate = rate
        self.decay = decay
        self.force_weight = force_weight
        self.random_state = random_state

    def _fit(
        self, X: list[Structure], y: Floats, groups: NDArray[Any], baseline: Floats, forces: Any
    ) -> None:
        # Held out for the intervals: a fifth of a small set, and a few thousand of a large one.
        held = hold_out(groups, 0.2, round(8 * len(X) ** 0.5), self.random_state)
        rows = np.flatnonzero(~held)
        offsets = least_squares(baseline[rows], y[rows])
        target = y - baseline @ offsets
        # The floor covers data that the baseline fits exactly.
        unit = max(float(target[rows].std()), 1e-3 * float(y.std()), 1e-9) / 4
        forces = forces or [None] * len(X)
        self._start()
        self.module_.initialise(*self._sample(X), unit)

        epochs = self._epochs(len(X))
        batches = -(-len(rows) // int(np.clip(len(rows) ** 0.5 / 5, 8, 64)))
        random, steps = np.random.default_rng(self.random_state), epochs * batches
        optimizer = SoapOptimizer(self.module_.parameters())
        with progress_bar("training the network", steps) as advance:
            for _ in range(epochs):
                for batch in np.array_split(random.permutation(rows), batches):
                    self._loss(X, target, batch, unit, forces).backward()
                    nn.utils.clip_grad_norm_(self.module_.parameters(), 20.0)
                    progress = min((optimizer.steps + 1) / 100, 1 - optimizer.steps / steps)
                    optimizer.step(self.rate * progress, self.decay)
                    advance(1)

        self.baseline_weights_, self.residuals_ = offsets, np.full(len(y), np.nan)
        self.residuals_[held] = (
            self.learned([X[row] for row in np.flatnonzero(held)]) - target[held]
        )

    def _epochs(self, molecules: int) -> int:
        return self.epochs or round(min(32 * (1e5 / molecules) ** 0.4, 400))

    def _loss(
        self,
        X: list[Structure],
        target: Floats,
        rows: NDArray[np.intp],
        unit: float,
        all_forces: Any,
    ) -> Tensor:
        batch, known = Batch.of([X[row] for row in rows]), [all_forces[row] for row in rows]
        batch.positions.requires_grad_(any(forces is not None for forces in known))
        values = self.module_(*self.readouts.read(batch))
        loss = _smoothed((values - values.new_tensor(target[rows])) / unit).mean()
        if batch.positions.requires_grad:
            (gradient,) = torch.autograd.grad(values.sum(), batch.positions, create_graph=True)
            given = np.repeat([forces is not None for forces in known], batch.sizes)
            forces = torch.from_numpy(np.concatenate([f for f in known if f is not None]))
            errors = _smoothed((gradient[torch.from_numpy(given)] + forces) / unit)
            loss = loss + self.force_weight * errors.mean().to(loss)
        return loss


def _smoothed(errors: Tensor) -> Tensor:
    """Quadratic below the typical error, and linear for outliers."""
    return (errors.square() + errors.detach().abs().mean().square() + 1e-12).sqrt()
