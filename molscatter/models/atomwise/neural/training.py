"""Gradient descent on a network's errors in values and forces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from molscatter.features.batch import Batch
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats, Forces, Rows
from molscatter.models.atomwise.neural.network import Network
from molscatter.models.solvers.descent import Schedule, add_gradients, descend
from molscatter.models.solvers.threads import Threads
from molscatter.molecules.geometry import Structure

SHARD_ATOMS = 250  # at least; for fewer, a thread's time would go to torch's overhead
MAX_GRADIENT_NORM = 20.0


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """A network, with the data and the optimizer that it is trained by.

    Attributes:
        values: (molecules,), less the baseline's fit.
        forces: An entry for each molecule.
        batch_size: In molecules.
    """

    network: Network
    readouts: Readouts
    optimizer: torch.optim.Optimizer
    structures: Sequence[Structure]
    values: Floats
    forces: Forces
    force_weight: float
    batch_size: int
    random: np.random.Generator
    threads: Threads

    def train(self, description: str, rows: Rows, schedule: Schedule) -> None:
        """Pass over those molecules in random orders, until the schedule ends."""
        descend(
            description,
            optimizer=self.optimizer,
            schedule=schedule,
            batches=self._batches(rows),
            backward=self._backward,
        )

    @torch.no_grad()
    def errors(self, rows: Rows) -> Floats:
        """Prediction minus value, (rows,)."""

        def predict(part: Rows) -> Floats:
            return self.network(*self.readouts.read(self._batch(part))).cpu().numpy()

        parts = np.array_split(rows, int(np.ceil(len(rows) / self.batch_size)))
        return np.concatenate(self.threads.map(predict, parts)) - self.values[rows]

    def _batches(self, rows: Rows) -> Iterator[Rows]:
        count = int(np.ceil(len(rows) / self.batch_size))
        while True:
            yield from np.array_split(self.random.permutation(rows), count)

    def _batch(self, rows: Rows) -> Batch:
        return Batch.of([self.structures[row] for row in rows], device=self.network.unit.device)

    def _backward(self, rows: Rows) -> None:
        atoms = sum(len(self.structures[row].numbers) for row in rows)
        count = int(np.clip(atoms // SHARD_ATOMS, 1, len(rows))) if self.network.unit.is_cpu else 1
        parameters = self.optimizer.param_groups[0]["params"]
        add_gradients(
            parameters,
            loss_of=lambda shard: self._loss(shard) * (len(shard) / len(rows)),
            shards=np.array_split(rows, count),
            threads=self.threads,
        )
        nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM)

    def _loss(self, rows: Rows) -> Tensor:
        batch, unit = self._batch(rows), self.network.unit.item()
        forces = [self.forces[row] for row in rows]
        known = [own for own in forces if own is not None]
        batch.positions.requires_grad_(bool(known))
        predicted = self.network(*self.readouts.read(batch))
        loss = _pseudo_huber((predicted - predicted.new_tensor(self.values[rows])) / unit)
        if known:
            (gradient,) = torch.autograd.grad(predicted.sum(), batch.positions, create_graph=True)
            has_forces = np.repeat([own is not None for own in forces], batch.sizes)
            errors = gradient[has_forces] + torch.from_numpy(np.concatenate(known))
            loss = loss + self.force_weight * _pseudo_huber(errors / unit).to(loss)
        return loss


def _pseudo_huber(errors: Tensor) -> Tensor:
    """A mean loss that is quadratic below the typical error, and linear for outliers."""
    typical = errors.detach().abs().mean()
    return (errors.square() + typical.square() + 1e-12).sqrt().mean()
