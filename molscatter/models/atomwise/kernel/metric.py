"""Learning the kernel's metric, by the leave-one-group-out error in batches of similar molecules.

Such batches resemble a large training set better than random ones do.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.models.arrays import Floats, Rows
from molscatter.models.atomwise.kernel.embedding import Atoms, Embedding
from molscatter.models.atomwise.kernel.gaussian_process import leave_groups_out
from molscatter.models.atomwise.kernel.sums import BatchGram
from molscatter.models.solvers.descent import Schedule, add_gradients, descend
from molscatter.molecules.geometry import Structure

BETAS = (0.8, 0.95)  # shorter memories than Adam's usual, as there are only some hundred steps
SUMMARY_TOLERANCE = 1e-2  # of the points' variance; finding similar molecules needs few axes


def learn_metric(
    embedding: Embedding,
    structures: Sequence[Structure],
    *,
    values: Floats,
    baseline: Floats,
    groups: NDArray[Any],
    schedule: Schedule,
    batch_atoms: int,
    seed: int,
) -> None:
    """Train the parameters of the embedding's space, on values less their baseline's fit."""
    space, threads = embedding.space, embedding.threads
    parameters = list(space.parameters())
    target = torch.tensor(values, device=space.device)
    columns = torch.tensor(baseline, device=space.device)

    def backward(rows: Rows) -> None:
        shards = embedding.shards([structures[row] for row in rows])
        # The graph is cut at the points, so that each shard's part can have a thread of its own.
        cut = [
            Atoms([own.detach().requires_grad_() for own in shard.points], shard.owners)
            for shard in shards
        ]
        gram = columns[rows] @ columns[rows].T + space.noise * torch.eye(len(rows)).to(columns)
        atoms = Atoms.joined(cut)
        for points, owners, gain in zip(atoms.points, atoms.owners, space.gains, strict=True):
            if len(points):
                centred = points - points.detach().mean(0)
                gram = gram + gain * BatchGram.apply(centred, owners, len(rows), threads)
        factor, failed = torch.linalg.cholesky_ex(gram)
        if failed:  # round-off has outgrown the noise
            space.log_noise.data += 0.2
            return
        _laplace_loss(factor, target[rows], groups[rows]).backward()

        def chain_rule(index: int) -> Tensor:
            pairs = zip(shards[index].points, cut[index].points, strict=True)
            terms = [(own * leaf.grad).sum() for own, leaf in pairs if leaf.grad is not None]
            return torch.stack(terms).sum()

        add_gradients(parameters, chain_rule, range(len(shards)), threads)

    descend(
        "learning the kernel",
        optimizer=torch.optim.Adam(parameters, betas=BETAS),
        schedule=schedule,
        batches=_similar_batches(embedding, structures, batch_atoms, seed),
        backward=backward,
    )


def _laplace_loss(factor: Tensor, target: Tensor, groups: NDArray[Any]) -> Tensor:
    """Minus the log likelihood of the held-out errors, under the Laplace law that fits best."""
    precision = torch.cholesky_inverse(factor)
    errors, variances = leave_groups_out(precision, precision @ target, groups)
    width = (errors.abs() / variances.sqrt()).mean() + 1e-30
    return width.log() + variances.log().mean() / 2


def _similar_batches(
    embedding: Embedding, structures: Sequence[Structure], atoms: int, seed: int
) -> Iterator[Rows]:
    """Each holds a random molecule and those nearest to it, by the sums of their points."""
    sums = []
    for term in embedding.terms(structures, SUMMARY_TOLERANCE):
        points = term.landmarks.points
        zeros = points.new_zeros(len(structures), points.shape[1])
        sums.append(zeros.index_add(0, term.owners, points))
    summaries = torch.cat(sums, dim=1).cpu()
    sizes = np.array([len(structure.numbers) for structure in structures])
    generator = torch.Generator().manual_seed(seed)
    while True:
        centre = summaries[torch.randint(len(structures), (), generator=generator)]
        nearest = (summaries - centre).square().sum(1).argsort(stable=True).numpy()
        yield nearest[: max(np.count_nonzero(sizes[nearest].cumsum() <= atoms), 2)]
