"""The kernel of two molecules: Σ 1/(1 + |x − x'|²) over their atoms x and x' of one element."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from molscatter.features.batch import chunks
from molscatter.scattering.cores import across_threads

BLOCK = 640  # atoms; a block of the kernel then stays in the cache


def as_rows(points: Tensor) -> Tensor:
    """as_rows(x) @ as_columns(x').T is 1 + |x − x'|²."""
    squares = points.square().sum(1, keepdim=True)
    return torch.cat([-2 * points, squares + 1, torch.ones_like(squares)], dim=1)


def as_columns(points: Tensor) -> Tensor:
    squares = points.square().sum(1, keepdim=True)
    return torch.cat([points, torch.ones_like(squares), squares], dim=1)


def _sum_rows(values: Tensor, starts: Tensor) -> Tensor:
    """Adds up each run of rows. This is several times faster than `index_add`."""
    return embedding_bag(
        torch.arange(len(values), device=starts.device), values, starts, mode="sum"
    )


def _starts(owners: Tensor, molecules: int) -> Tensor:
    return torch.searchsorted(owners, torch.arange(molecules, device=owners.device))


def add_gram(gram: Tensor, points: Tensor, owners: Tensor, gain: float) -> None:
    """Add one element's kernel to the lower triangle of `gram`. `owners` must be sorted."""
    molecules, counts = owners.unique_consecutive(return_counts=True)
    edges = np.concatenate([[0], counts.cumsum(0).cpu()])
    rows, columns = as_rows(points), as_columns(points)
    blocks = [
        (
            run,
            slice(edges[run.start], edges[run.stop]),
            owners.new_tensor(edges[run] - edges[run.start]),
        )
        for run in chunks(counts.tolist(), BLOCK)
    ]

    def add_strip(index: int) -> None:
        run, atoms, starts = blocks[index]
        strip = torch.cat(
            [
                _sum_rows((rows[others] @ columns[atoms].T).reciprocal_(), offsets)
                for _, others, offsets in blocks[: index + 1]
            ]
        )
        sums = _sum_rows(strip.T.contiguous(), starts).to(gram) * gain
        gram[molecules[run, None], molecules[: run.stop]] += sums

    for _ in across_threads(add_strip, range(len(blocks)), points.device):
        pass


def weighted_sums(points: Tensor, columns: Tensor, weights: Tensor) -> Tensor:
    """Σ_j weights_j k(x, x_j) for each point x. `columns` is `as_columns` of the x_j."""
    rows, total = as_rows(points), points.new_zeros(len(points))
    size = max(BLOCK**2 // (4 * len(points) + 1), 256) if points.device.type == "cpu" else 1 << 13
    for part, weight in zip(columns.split(size), weights.split(size), strict=True):
        total = total + (rows @ part.T).reciprocal_() @ weight
    return total


class SmallGram(torch.autograd.Function):
    """One element's kernel between a few molecules, with a gradient that uses its symmetry."""

    @staticmethod
    def forward(ctx: Any, points: Tensor, owners: Tensor, molecules: int) -> Tensor:
        kernel, starts = (
            (as_rows(points) @ as_columns(points).T).reciprocal_(),
            _starts(owners, molecules),
        )
        ctx.save_for_backward(points, owners, kernel)
        return _sum_rows(_sum_rows(kernel, starts).T.contiguous(), starts)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        points, owners, kernel = ctx.saved_tensors
        pulls = (gradients[0] + gradients[0].T)[owners].T.contiguous().index_select(0, owners)
        pulls.mul_(kernel).mul_(kernel)
        return 2 * (pulls @ points - pulls.sum(1, keepdim=True) * points), None, None
