"""The space in which `transfer` compares atoms."""

from collections.abc import Sequence
from math import log

import torch
from torch import Tensor

from molscatter.features.readouts import Readouts
from molscatter.models.atomwise.kernel.space import Space

# These gave the least leave-one-out errors on 100 and 1000 molecules of QM7 and of QM9.
WHITENING = 0.25  # the power of its variance that divides each principal axis; 0.5 would level them
VARIANCE = 0.25  # of an element's coordinates, in all
FLOOR = 1e-3  # of the mean variance, for the axes that few atoms do not span
HYDROGEN_GAIN = 0.05
MOST_AXES = 144  # half of `organic`'s; the others change an error by 1%
POOLED_ATOMS = 100  # an element with fewer takes its metric mostly from the others
LEAST_VARIANCE = 1e-10  # what is less is round-off


class TransferSpace(Space):
    """An atom's coordinates are a linear map of its `size` invariants, one for each element.

    The network's last states would serve worse, since they keep only what its own energy needs.
    """

    axes: Tensor

    def __init__(self, readouts: Readouts, size: int) -> None:
        elements = len(readouts.elements)
        super().__init__(elements)
        self.register_buffer("axes", torch.zeros(elements, size, min(size, MOST_AXES)))
        self.log_gains.data[torch.tensor(readouts.elements) == 1] = log(HYDROGEN_GAIN) / 2

    @torch.no_grad()
    def initialise(self, invariants: Sequence[Tensor]) -> None:
        """Partly whiten each element's, (atoms, orders, size), with like shares for the orders."""
        centred = [(own - own.mean(0)).double() for own in invariants]
        by_order = torch.cat(centred).square().mean((0, 2)).clamp(min=LEAST_VARIANCE)
        scales = by_order.rsqrt().repeat_interleave(centred[0].shape[2])
        scaled = [own.flatten(1) * scales for own in centred]

        scatters = torch.stack([own.T @ own for own in scaled])
        counts = scatters.new_tensor([len(own) for own in scaled])[:, None, None]
        pooled = scatters.sum(0) / counts.sum()
        variances, axes = torch.linalg.eigh(
            (scatters + POOLED_ATOMS * pooled) / (counts + POOLED_ATOMS)
        )
        variances = variances.clamp(min=LEAST_VARIANCE)
        factors = (variances + FLOOR * variances.mean(1, keepdim=True)) ** -WHITENING
        factors *= (VARIANCE / (variances * factors.square()).sum(1, keepdim=True)).sqrt()
        self.axes.copy_((scales[:, None] * axes * factors[:, None])[..., -MOST_AXES:])

    def forward(self, invariants: Tensor, species: Tensor) -> Tensor:
        """Each atom's share of the value, (atoms,) in float64."""
        values = invariants.new_zeros(len(invariants), dtype=torch.float64)
        for element in species.unique().tolist():
            (rows,) = torch.where(species == element)
            points = invariants[rows].flatten(1) @ self.axes[element]
            values = values.index_add(0, rows, self.landmarks[element](points))
        return values
