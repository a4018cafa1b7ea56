"""The kernel of two molecules: Σ 1/(1 + |x − x'|²) over their atoms x and x' of one element."""

from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from molscatter.features.batch import chunks
from molscatter.models.solvers.threads import Threads

BLOCK = 640  # atoms; a block of the kernel then stays in the cache
BATCH_BLOCK = 400  # atoms; smaller, so that a batch's few thousand make jobs for several threads
GPU_BLOCK = 8192


class _Block(NamedTuple):
    """The atoms of some consecutive molecules."""

    atoms: slice
    molecules: Tensor
    starts: Tensor
    """Of each molecule, within `atoms`."""


def as_rows(points: Tensor) -> Tensor:
    """as_rows(x) @ as_columns(x').T is 1 + |x − x'|²."""
    squares = points.square().sum(1, keepdim=True)
    return torch.cat([-2 * points, squares + 1, torch.ones_like(squares)], dim=1)


def as_columns(points: Tensor) -> Tensor:
    squares = points.square().sum(1, keepdim=True)
    return torch.cat([points, torch.ones_like(squares), squares], dim=1)


def add_gram(gram: Tensor, points: Tensor, owners: Tensor, gain: float, threads: Threads) -> None:
    """Add one element's kernel to the lower triangle of a matrix.

    Args:
        gram: (molecules, molecules), in float64.
        points: (atoms, dimensions).
        owners: (atoms,), each one's molecule, sorted.
        gain: The kernel's factor.
        threads: They share out strips of the matrix.
    """
    rows, columns = as_rows(points), as_columns(points)
    blocks = _blocks(owners, BLOCK)

    def add_strip(index: int) -> None:
        own, earlier = blocks[index], blocks[: index + 1]
        parts = [
            _sum_rows((rows[other.atoms] @ columns[own.atoms].T).reciprocal_(), other.starts)
            for other in earlier
        ]
        sums = _sum_columns(torch.cat(parts), own) * gain
        gram[own.molecules[:, None], torch.cat([other.molecules for other in earlier])] += sums

    threads.map(add_strip, reversed(range(len(blocks))))


def sums_by_molecule(
    points: Tensor, owners: Tensor, columns: Tensor, molecules: int, threads: Threads
) -> Tensor:
    """Σ k(x, x_j) over each molecule's points x, (molecules, j). `columns` is in float64."""
    sums = columns.new_zeros(molecules, len(columns))

    def fill(block: _Block) -> None:
        kernel = (as_rows(points[block.atoms].double()) @ columns.T).reciprocal_()
        sums[block.molecules] = _sum_rows(kernel, block.starts)

    threads.map(fill, _blocks(owners, BLOCK))
    return sums


def weighted_sums(points: Tensor, columns: Tensor, weights: Tensor) -> Tensor:
    """Σ_j weights_j k(x, x_j) for each point x. `columns` is `as_columns` of the x_j."""
    rows, total = as_rows(points), points.new_zeros(len(points))
    size = max(BLOCK**2 // (4 * len(points) + 1), 256) if points.is_cpu else GPU_BLOCK
    for part, weight in zip(columns.split(size), weights.split(size), strict=True):
        total = total + (rows @ part.T).reciprocal_() @ weight
    return total


class BatchGram(torch.autograd.Function):
    """One element's kernel between a few molecules, differentiable in the points.

    The matrix of atoms is symmetric, so only its blocks on one side of the diagonal are computed.
    """

    @staticmethod
    def forward(
        ctx: Any, points: Tensor, owners: Tensor, molecules: int, threads: Threads
    ) -> Tensor:
        rows, columns = as_rows(points), as_columns(points)
        blocks = _blocks(owners, BATCH_BLOCK if points.is_cpu else GPU_BLOCK)
        pairs = list(combinations_with_replacement(blocks, 2))
        gram = points.new_zeros(molecules, molecules, dtype=torch.float64)

        def fill(pair: tuple[_Block, _Block]) -> Tensor:
            first, second = pair
            kernel = (rows[first.atoms] @ columns[second.atoms].T).reciprocal_()
            sums = _sum_columns(_sum_rows(kernel, first.starts), second)
            gram[second.molecules[:, None], first.molecules] = sums
            gram[first.molecules[:, None], second.molecules] = sums.T
            return kernel.square_()

        ctx.save_for_backward(points, owners)
        ctx.pairs, ctx.squares, ctx.threads = pairs, threads.map(fill, pairs), threads
        return gram

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        points, owners = ctx.saved_tensors
        # (molecules, atoms). A pair of atoms enters the matrix on both sides of its diagonal.
        symmetric = (gradients[0] + gradients[0].T).to(points).index_select(1, owners)
        # The column of ones makes each product give the sum of its weights too.
        padded = torch.cat([points, torch.ones_like(points[:, :1])], dim=1)

        def products(index: int) -> list[tuple[slice, Tensor]]:
            first, second = ctx.pairs[index]
            weights = symmetric[:, second.atoms].index_select(0, owners[first.atoms])
            weights *= ctx.squares[index]
            parts = [(first.atoms, weights @ padded[second.atoms])]
            if first is not second:
                parts.append((second.atoms, weights.T @ padded[first.atoms]))
            return parts

        sums = torch.zeros_like(padded)
        for parts in ctx.threads.map(products, range(len(ctx.pairs))):
            for atoms, part in parts:
                sums[atoms] += part
        return 2 * (sums[:, :-1] - sums[:, -1:] * points), None, None, None


def _blocks(owners: Tensor, atoms: int) -> list[_Block]:
    molecules, counts = owners.unique_consecutive(return_counts=True)
    edges = np.concatenate([[0], counts.cumsum(0).cpu()])
    return [
        _Block(
            atoms=slice(edges[part.start], edges[part.stop]),
            molecules=molecules[part],
            starts=owners.new_tensor(edges[part] - edges[part.start]),
        )
        for part in chunks(counts.tolist(), atoms)
    ]


def _sum_columns(values: Tensor, block: _Block) -> Tensor:
    """(rows, atoms) -> (molecules, rows), in float64: the solve's large weights cancel in it."""
    columns = values.T.to(torch.float64, memory_format=torch.contiguous_format)
    return _sum_rows(columns, block.starts)


def _sum_rows(values: Tensor, starts: Tensor) -> Tensor:
    """Adds up each run of rows. This is several times faster than `index_add`."""
    indices = torch.arange(len(values), device=starts.device)
    return embedding_bag(indices, values, starts, mode="sum")
