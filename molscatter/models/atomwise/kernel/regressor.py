"""Gaussian-process regression on the read-outs, in a metric that it learns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch, chunks
from molscatter.features.neighbours import NeighbourList
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats, least_squares
from molscatter.models.atomwise.kernel.gaussian_process import left_out, solve
from molscatter.models.atomwise.kernel.sums import SmallGram, add_gram
from molscatter.models.atomwise.regressor import AtomwiseRegressor
from molscatter.models.finite_differences import FiniteDifferences
from molscatter.models.regressor import seeded
from molscatter.models.validation.splits import hold_out
from molscatter.molecules.geometry import Structure
from molscatter.output.progress import progress_bar

MAX_MOLECULES = 25_000  # two matrices of this size take 10 GB
MAX_ATOMS = 500_000
MIN_TO_LEARN = 150  # molecules; with fewer, a learned metric would only overfit


def fits_kernel(structures: Sequence[Structure]) -> bool:
    atoms = sum(len(structure.numbers) for structure in structures)
    return len(structures) <= MAX_MOLECULES and atoms <= MAX_ATOMS


class Kernel(AtomwiseRegressor):
    """k(A, B) = Σ_elements g Σ_{a∈A, b∈B} 1/(1 + |x_a − x_b|²), on learned invariants x.

    The invariants, the gains g and the noise minimise the leave-one-out error in small batches of
    similar molecules, which resemble a large training set better than random batches do. One exact
    solve on all the data follows. `tolerance` is the variance of x that it may ignore for speed.
    """

    name = "kernel"

    def __init__(
        self,
        readouts: Readouts = Readouts(),  # noqa: B008
        width: int = 12,
        rows: int = 6,
        charges: int = 6,
        steps: int = 600,
        batch_atoms: int = 4000,
        rate: float = 0.02,
        tolerance: float = 1.5e-5,
        random_state: int = 0,
    ) -> None:
        self.readouts = readouts
        self.width = width
        self.rows = rows
        self.charges = charges
        self.steps = steps
        self.batch_atoms = batch_atoms
        self.rate = rate
        self.tolerance = tolerance
        self.random_state = random_state

    def _fit(
        self, X: list[Structure], y: Floats, groups: NDArray[Any], baseline: Floats, forces: Any
    ) -> None:
        if not fits_kernel(X):
            raise MolscatterError(
                f"the kernel takes at most {MAX_MOLECULES} molecules and {MAX_ATOMS} atoms; "
                "use --model neural"
            )
        forces = forces or [None] * len(X)
        self._start()
        self._initialise(*self._sample(X))
        offsets = least_squares(baseline, y)
        # The metric and the slopes never see these, so their residuals are honest. They go last.
        if len(X) >= MIN_TO_LEARN or any(own is not None for own in forces):
            share = np.clip(100 / len(X), 0.15, 0.4)  # an interval needs about 100 residuals
            held = hold_out(groups, share, 1500, self.random_state)
        else:
            held = np.ones(len(X), bool)
        order = np.argsort(held, kind="stable")
        X, seen = [X[row] for row in order], int(np.sum(~held))
        device = self.module_.linear.device
        target = torch.tensor((y - baseline @ offsets)[order], device=device)
        columns = torch.tensor(baseline[order], device=device)
        if len(X) >= MIN_TO_LEARN:
            self._learn_metric(X[:seen], target, columns, groups[order])

        slopes = FiniteDifferences.of(X, [forces[row] for row in order[:seen]])
        alpha, residuals = self._condition(X, target, columns, slopes, groups[order[seen:]])
        self.baseline_weights_ = offsets + (alpha @ columns).cpu().numpy()
        self.residuals_ = np.full(len(y), np.nan)
        self.residuals_[order[seen:]] = residuals

    @torch.no_grad()
    def _condition(
        self,
        X: list[Structure],
        target: Tensor,
        columns: Tensor,
        slopes: FiniteDifferences,
        groups: NDArray[Any],
    ) -> tuple[Tensor, Floats]:
        """The exact solve. Sets the landmarks, and returns what `solve` does for X."""
        count, module = len(slopes.values), self.module_
        owners = self._place_landmarks([*slopes.behind, *slopes.ahead, *X], self.tolerance)
        columns = torch.nn.functional.pad(columns, (0, 0, 2 * count, 0))
        gram = columns @ columns.T
        parts = list(zip(module.landmarks, owners, module.gains.tolist(), strict=True))
        for landmarks, owner, gain in parts:
            add_gram(gram, landmarks.points, owner, gain)
        if count:
            gram = gram.tril() + gram.tril(-1).T
            gram[count : 2 * count] -= gram[:count]
            gram[:, count : 2 * count] -= gram[:, :count]
        observed = torch.cat([target.new_tensor(slopes.values), target])
        alpha, residuals = solve(gram[count:, count:], observed, groups, module.noise.item())
        for landmarks, owner, gain in parts:
            landmarks.weights = gain * torch.cat([-alpha[:count], alpha])[owner]
        return alpha[count:], residuals

    @torch.no_grad()
    def _initialise(self, around: NeighbourList, fields: Tensor) -> None:
        self.module_.invariants.whiten(fields, around.counts, flatten=0.0)
        embedded = self.module_.embed(around, fields)
        spread = max(
            [points.var(0).sum().item() for points in embedded if len(points) > 1] + [1e-6]
        )
        self.module_.log_lengths += np.log(spread / 0.25) / 6

    def _learn_metric(
        self, X: list[Structure], target: Tensor, columns: Tensor, groups: NDArray[Any]
    ) -> None:
        module, steps = self.module_, min(self.steps, len(X) // 10)
        sizes = torch.tensor([len(s.numbers) for s in X])
        summaries = self._summaries(X)
        optimizer = torch.optim.Adam(module.parameters(), self.rate, betas=(0.8, 0.95))
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min(1, (step + 1) / 5, 2 * (1 - step / max(steps, 1)))
        )
        with progress_bar("learning the kernel", steps) as advance:
            for seed in torch.randint(len(X), (steps,), generator=seeded(self.random_state)):
                nearest = (summaries - summaries[seed]).square().sum(1).argsort()
                rows = nearest[: max(int((sizes[nearest].cumsum(0) <= self.batch_atoms).sum()), 2)]
                around, fields = self.readouts.read(Batch.of([X[row] for row in rows.tolist()]))
                gram = columns[rows] @ columns[rows].T
                gram = gram + torch.eye(len(rows)).to(gram) * module.noise
                owners, embedded = (
                    around.owners.split(around.counts),
                    module.embed(around, fields),
                )
                for points, owner, gain in zip(embedded, owners, module.gains, strict=True):
                    if len(points):
                        centred = points - points.detach().mean(0)
                        gram = gram + gain * SmallGram.apply(centred, owner, len(rows)).double()
                factor, failed = torch.linalg.cholesky_ex(gram)
                optimizer.zero_grad()
                if failed:  # round-off has outgrown the noise
                    module.log_noise.data += 0.2
                else:
                    precision = torch.cholesky_inverse(factor)
                    errors, variances = left_out(
                        precision, precision @ target[rows], groups[rows.numpy()]
                    )
                    # The likelihood of those errors under a Laplace law, whose width is solved for.
                    width = (errors.abs() / variances.sqrt()).mean() + 1e-30
                    (width.log() + variances.log().mean() / 2).backward()
                optimizer.step()
                schedule.step()
                advance(1)

    @torch.no_grad()
    def _summaries(self, X: list[Structure]) -> Tensor:
        """A short vector for each molecule, close for molecules that are alike."""
        owners = self._place_landmarks(X, 1e-2)
        sums = [
            landmarks.points.new_zeros(len(X), landmarks.points.shape[1]).index_add(
                0, owner, landmarks.points
            )
            for landmarks, owner in zip(self.module_.landmarks, owners, strict=True)
        ]
        return torch.cat(sums, dim=1).cpu()

    def _place_landmarks(self, X: Sequence[Structure], tolerance: float) -> list[Tensor]:
        """Make the atoms of X the landmarks. Returns, for each element, its atoms' molecules."""
        embedded, owners = [], []
        for run in chunks([len(s.numbers) for s in X], 2000):
            around, fields = self.readouts.read(Batch.of(X[run]))
            embedded.append(self.module_.embed(around, fields))
            owners.append((around.owners + run.start).split(around.counts))
        for landmarks, parts in zip(
            self.module_.landmarks, zip(*embedded, strict=True), strict=True
        ):
            points = torch.cat(parts)
            landmarks.mean = points.mean(0).nan_to_num()
            points -= landmarks.mean
            variances, axes = torch.linalg.eigh((points.T @ points).double() / max(len(points), 1))
            # A few atoms span few axes, and the others must still count for a new atom.
            dropped = int((variances.cumsum(0) < tolerance).sum()) if len(points) > 2000 else 0
            landmarks.axes = axes[:, min(dropped, len(axes) - 8) :].to(points).contiguous()
            landmarks.points = points @ landmarks.axes
        return [torch.cat(parts) for parts in zip(*owners, strict=True)]
