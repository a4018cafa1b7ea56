"""A bijective layer with no bound on its slopes, and an inverse in closed form."""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor, nn

from molscatter.errors import MolscatterError
from molscatter.operators.cosines import check_shape, expand, project
from molscatter.scattering.precision import full_precision


class CouplingLayer(nn.Module):
    """Some of v's coefficients are scaled and shifted, by a perceptron of some others.

    Those others come through unchanged, so the inverse finds the same scales and shifts. It starts
    as the identity.

    Args:
        channels: The channels of v and of the result.
        hidden: The perceptron's width.
        modes: How many cosines it knows along each axis of the grid.
        reads: Indices into the flattened coefficients, (channels, *modes).
        writes: Likewise, with none of `reads`.
    """

    def __init__(
        self,
        channels: int,
        hidden: int,
        modes: tuple[int, ...],
        *,
        reads: Sequence[int],
        writes: Sequence[int],
    ) -> None:
        super().__init__()
        both, rank = [*reads, *writes], channels * prod(modes)
        if not len(reads) or not len(writes) or len(set(both) & set(range(rank))) < len(both):
            raise MolscatterError(f"reads and writes must be distinct indices below {rank}")
        self.channels, self.modes = channels, tuple(modes)
        self.reads, self.writes = list(reads), list(writes)
        last = nn.Linear(hidden, 2 * len(writes))
        for weight in last.parameters():
            nn.init.zeros_(weight)
        self.perceptron = nn.Sequential(
            nn.Linear(len(reads), hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU(), last
        )

    @full_precision()
    def forward(self, v: Tensor) -> Tensor:
        own, scale, shift = self._read(v)
        return self._added(v, own * scale + shift - own)

    @full_precision()
    def inverse(self, y: Tensor) -> Tensor:
        """The v that gives y, (batch, channels, *grid)."""
        own, scale, shift = self._read(y)
        return self._added(y, (own - shift) / scale - own)

    def _read(self, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        check_shape(v, self.channels, self.modes)
        coefficients = project(v, self.modes).flatten(1)
        raw, shift = self.perceptron(coefficients[:, self.reads]).chunk(2, 1)
        return coefficients[:, self.writes], raw.tanh().exp(), shift

    def _added(self, v: Tensor, changes: Tensor) -> Tensor:
        coefficients = torch.zeros(len(v), self.channels, *self.modes).to(v)
        coefficients.flatten(1)[:, self.writes] = changes
        return v + expand(coefficients, v.shape[2:])
