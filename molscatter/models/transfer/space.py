"""The space in which `transfer` compares atoms."""

from collections.abc import Sequence
from math import log

import torch
from torch import Tensor

from molscatter.features.readouts import Readouts
from molscatter.models.atomwise.kernel.space import Space

# These gave the least leave-one-out error on 100 and 600 molecules of QM7. None is critical.
WHITENING = 0.25  # the power of its variance that divides each principal axis; 0.5 would level them
FLOOR = 1e-3  # of the mean variance, for the axes that few atoms do not span
HYDROGEN_GAIN = 0.1
POOLED_ATOMS = 100  # an element with fewer takes its metric mostly from the others
LEAST_VARIANCE = 1e-10  # what is less is round-off


class StateSpace(Space):
    """An atom's coordinates are a linear map of its state, which is another for each element."""

    axes: Tensor

    def __init__(self, readouts: Readouts, hidden: int) -> None:
        elements = len(readouts.elements)
        super().__init__(elements)
        self.register_buffer("axes", torch.eye(hidden).repeat(elements, 1, 1))
        self.log_gains.data[torch.tensor(readouts.elements) == 1] = log(HYDROGEN_GAIN) / 2

    @torch.no_grad()
    def initialise(self, states: Sequence[Tensor]) -> None:
        """Partly whiten each element's states, (atoms, hidden), to a total variance of 1."""
        centred = [(own - own.mean(0)).double() for own in states]
        scatters = torch.stack([own.T @ own for own in centred])
        counts = scatters.new_tensor([len(own) for own in states])[:, None, None]
        pooled = scatters.sum(0) / counts.sum()
        variances, axes = torch.linalg.eigh(
            (scatters + POOLED_ATOMS * pooled) / (counts + POOLED_ATOMS)
        )
        variances = variances.clamp(min=LEAST_VARIANCE)
        factors = (variances + FLOOR * variances.mean(1, keepdim=True)) ** -WHITENING
        totals = (variances * factors.square()).sum(1, keepdim=True)
        self.axes.copy_(axes * (factors / totals.sqrt())[:, None])

    def forward(self, states: Tensor, species: Tensor) -> Tensor:
        """Each atom's share of the value, (atoms,) in float64."""
        values = states.new_zeros(len(states), dtype=torch.float64)
        for element in species.unique().tolist():
            (rows,) = torch.where(species == element)
            points = states[rows] @ self.axes[element]
            values = values.index_add(0, rows, self.landmarks[element](points))
        return values
