"""Gaussian-process regression on the read-outs, in a metric that it learns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.features.engine import runs
from molscatter.features.readouts import Readouts
from molscatter.features.surroundings import Surroundings
from molscatter.geometry import Structure
from molscatter.models.atomic import AtomicRegressor
from molscatter.models.invariants import Invariants
from molscatter.models.kernel_sums import SmallGram, add_gram, as_columns, weighted_sums
from molscatter.models.regressor import Floats, least_squares, seeded
from molscatter.models.slopes import Slopes
from molscatter.models.splits import hold_out
from molscatter.progress import progress_bar

MAX_MOLECULES = 25_000  # two matrices of this size take 10 GB
MAX_ATOMS = 500_000
MIN_TO_LEARN = 150  # molecules; with fewer, a learned metric would only overfit


class Landmarks(nn.Module):
    """The training atoms of one element, on their principal axes, with their weights."""

    mean: Tensor
    axes: Tensor
    points: Tensor
    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("mean", "axes", "points", "weights"):
            self.register_buffer(name, torch.zeros(0))

    def _apply(self, function: Any, recurse: bool = True) -> Any:
        # The weights are large and cancel, so their sums need float64 whatever else is asked for.
        weights = self.weights
        super()._apply(function, recurse)
        self.weights = weights.to(self.points.device, torch.float64)
        self.columns = as_columns(self.points.double()) if self.points.ndim == 2 else None
        return self

    def project(self, embedded: Tensor) -> Tensor:
        return (embedded - self.mean) @ self.axes

    def forward(self, embedded: Tensor) -> Tensor:
        if self.columns is None or not len(embedded):
            return embedded.new_zeros(len(embedded), dtype=torch.float64)
        return weighted_sums(self.project(embedded).double(), self.columns, self.weights)


class KernelModule(nn.Module):
    def __init__(self, readouts: Readouts, width: int, rows: int, charges: int) -> None:
        super().__init__()
        elements, fields = len(readouts.elements), len(readouts.field_labels())
        self.invariants = Invariants(elements, readouts.L, fields, width, rows)
        self.linear = nn.Parameter(0.3 * torch.eye(fields).repeat(elements, 1, 1))
        self.log_lengths = nn.Parameter(torch.zeros(elements, readouts.L + 2))
        self.log_lengths.data[:, 0] = 0.9
        self.charges = nn.Parameter(
            0.1 * torch.randn(elements, fields + self.invariants.size, charges)
        )
        self.shells = nn.Parameter(torch.eye(len(readouts.scales))[:, [-4, -2]])
        self.log_order_2 = nn.Parameter(torch.zeros(()))
        self.log_gains = nn.Parameter(torch.zeros(elements))
        self.log_noise = nn.Parameter(torch.tensor(-2.5))
        self.landmarks = nn.ModuleList(Landmarks() for _ in range(elements))

    # The factors below let these few numbers move faster than the mixing weights.
    @property
    def gains(self) -> Tensor:
        return (2 * self.log_gains).exp()

    @property
    def noise(self) -> Tensor:
        return (3 * self.log_noise).exp() + 2e-5

    def embed(self, around: Surroundings, fields: Tensor) -> list[Tensor]:
        """For each element, its atoms as points of the kernel's space."""
        counts = around.counts
        products = self.invariants.products(self.invariants.mix(fields, counts))
        linear, scales = self.invariants.basis[:, 0] @ self.linear, (-3 * self.log_lengths).exp()
        repeats = products.shape[1] // (scales.shape[1] - 1)
        parts = zip(fields[:, 0].split(counts), products.split(counts), linear, scales, strict=True)
        order_1 = [
            torch.cat([own @ (matrix * scale[0]), pairs * scale[1:].repeat_interleave(repeats)], 1)
            for own, pairs, matrix, scale in parts
        ]
        # Order 2 smooths charges that depend on order 1, and so sees past the first neighbours.
        charges = torch.cat([x @ (0.3 * w) for x, w in zip(order_1, self.charges, strict=True)])
        order_2 = ((around.radial @ self.shells).mT @ around.gather(charges)).flatten(1)
        order_2 = order_2 * (3 * self.log_order_2).exp()
        return [torch.cat(pair, 1) for pair in zip(order_1, order_2.split(counts), strict=True)]

    def forward(self, around: Surroundings, fields: Tensor) -> Tensor:
        parts = zip(self.landmarks, self.embed(around, fields), strict=True)
        return around.total(torch.cat([landmarks(points) for landmarks, points in parts]))


class Kernel(AtomicRegressor):
    """k(A, B) = Σ_elements g Σ_{a∈A, b∈B} 1/(1 + |x_a − x_b|²), on learned invariants x.

    The invariants, the gains g and the noise minimise the leave-one-out error in small batches of
    similar molecules, which resemble a large training set better than random batches do. One exact
    solve on all the data follows. `tolerance` is the variance of x that it may ignore for speed.
    """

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

    def _new_module(self) -> nn.Module:
        return KernelModule(self.readouts, self.width, self.rows, self.charges)

    def _fit(self, X: list[Structure], y: Floats, groups: NDArray[Any], baseline: Floats) -> None:
        if len(X) > MAX_MOLECULES or sum(len(s.numbers) for s in X) > MAX_ATOMS:
            raise MolscatterError(
                f"the kernel takes at most {MAX_MOLECULES} molecules and {MAX_ATOMS} atoms; "
                "use --model neural"
            )
        self._start()
        self._initialise(*self._sample(X))
        offsets = least_squares(baseline, y)
        # The metric and the slopes never see these, so their residuals are honest. They go last.
        if len(X) >= MIN_TO_LEARN or any(forces is not None for forces in self._forces):
            held = hold_out(groups, 0.15, 1500, self.random_state)
        else:
            held = np.ones(len(X), bool)
        order = np.argsort(held, kind="stable")
        X, seen = [X[row] for row in order], int(np.sum(~held))
        device = self.module_.linear.device
        target = torch.tensor((y - baseline @ offsets)[order], device=device)
        columns = torch.tensor(baseline[order], device=device)
        if len(X) >= MIN_TO_LEARN:
            self._learn_metric(X[:seen], target, columns, groups[order])

        slopes = Slopes.of(X, [self._forces[row] for row in order[:seen]])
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
        slopes: Slopes,
        groups: NDArray[Any],
    ) -> tuple[Tensor, Floats]:
        """The exact solve. Sets the landmarks, and returns what `_solve` does for X."""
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
        alpha, residuals = _solve(gram[count:, count:], observed, groups, module.noise.item())
        for landmarks, owner, gain in parts:
            landmarks.weights = gain * torch.cat([-alpha[:count], alpha])[owner]
        return alpha[count:], residuals

    @torch.no_grad()
    def _initialise(self, around: Surroundings, fields: Tensor) -> None:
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
                around, fields = self.read(Batch.of([X[row] for row in rows.tolist()]))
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
                    errors, variances = _left_out(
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
        for run in runs([len(s.numbers) for s in X], 2000):
            around, fields = self.read(Batch.of(X[run]))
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


def _left_out(precision: Tensor, alpha: Tensor, groups: NDArray[Any]) -> tuple[Tensor, Tensor]:
    """Each sample's error and predictive variance, were its whole group left out of the fit."""
    covariance = (precision * precision.new_tensor(groups[:, None] == groups)).inverse()
    return -covariance @ alpha, covariance.diagonal()


def _solve(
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
        errors = _left_out(precision, alpha[-count:], groups)[0]
        return errors.abs().mean().item(), alpha, errors

    while (best := attempt(noise))[0] == np.inf:
        noise *= 3
    for factor in (1 / 3, 3):
        moves = 0
        while (trial := attempt(noise * factor))[0] < 0.999 * best[0]:
            best, noise, moves = trial, noise * factor, moves + 1
        if moves:
            break
    return best[1], best[2].cpu().numpy()
