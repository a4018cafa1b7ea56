"""`transfer` as a kind of model: a potential's network, read by the kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log
from typing import Any

import torch
from torch import Tensor

from molscatter.features.descriptor import Descriptor
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import State
from molscatter.models.atomwise.kernel.space import KERNEL, Space
from molscatter.models.kind import Function
from molscatter.models.potential.graph import Graph
from molscatter.models.potential.kind import Potential, PotentialKind
from molscatter.models.potential.network import Network, Outputs, Weights
from molscatter.models.transfer.blend import PARTNER, Blend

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


class TransferNetwork(Network):
    """Its values are the kernel's sums over the training atoms, and not the potential's own."""

    def __init__(self, readouts: Readouts, *, orders: int, width: int, hidden: int) -> None:
        super().__init__(readouts, orders=orders, width=width, hidden=hidden)
        self.space = StateSpace(readouts, hidden)

    def forward(self, graph: Graph, weights: Weights | None = None) -> Outputs:
        found = super().forward(graph, weights)
        values = torch.zeros_like(found.charges, dtype=torch.float64)
        for element in graph.species.unique().tolist():
            (rows,) = torch.where(graph.species == element)
            points = found.states[rows] @ self.space.axes[element]
            values = values.index_add(0, rows, self.space.landmarks[element](points))
        return found._replace(values=graph.total(values))


@dataclass(frozen=True, kw_only=True)
class _TransferKind(PotentialKind):
    def function(
        self, descriptor: Descriptor, parameters: Mapping[str, Any], state: State
    ) -> Function:
        assert isinstance(descriptor, Readouts)
        return (Blend if PARTNER in parameters else Potential)(self, descriptor, parameters, state)


TRANSFER = _TransferKind(
    regressor="molscatter.models.transfer.regressor:Transfer",
    module=TransferNetwork,
    max_molecules=KERNEL.max_molecules,
    max_atoms=KERNEL.max_atoms,
)
