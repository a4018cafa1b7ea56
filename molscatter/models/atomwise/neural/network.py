"""A small network for each element, on read-outs of order 1 and of a learned order 2."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad, silu

from molscatter.features.neighbours import NeighbourList
from molscatter.features.readouts import Readouts
from molscatter.models.atomwise.invariants import Invariants
from molscatter.models.atomwise.weights import Linear

PASSED = slice(1, 9)  # the fields with l = 1 and 2


class Stage(nn.Module):
    """Updates each atom's hidden state from the invariants of its mixed fields."""

    def __init__(self, invariants: Invariants, *, width: int, hidden: int) -> None:
        super().__init__()
        self.invariants = invariants
        self.reader = Linear(width + invariants.size, hidden)
        self.refiner = Linear(hidden, hidden)

    def forward(self, mixed: Tensor, state: Tensor) -> Tensor:
        """(atoms, lm, width) and (atoms, hidden) -> (atoms, hidden)."""
        state = state + self.reader(torch.cat([mixed[:, 0], self.invariants.products(mixed)], 1))
        return state + self.refiner(silu(state))


class Network(nn.Module):
    """Two orders of scattering at the nuclei, with a network after each.

    Order 2 scatters two densities that order 1 has put on the nuclei: learned charges, and the
    directed fields themselves, which carry torsions and conjugation. Mixing, starting state and
    output belong to each element. The layers between are shared, so that rare elements learn from
    common ones. Only files of release 0.1.0 hold its weights.
    """

    order_2_gains: Tensor
    unit: Tensor

    def __init__(
        self,
        readouts: Readouts,
        *,
        width: int = 12,
        rows: int = 6,
        hidden: int = 128,
        charges: int = 3,
        shells: int = 2,
    ) -> None:
        super().__init__()
        elements, scales, L = len(readouts.elements), len(readouts.scales), readouts.L
        width = min(width, elements * scales)

        def stage(fields: int) -> Stage:
            invariants = Invariants(elements=elements, L=L, fields=fields, width=width, rows=rows)
            return Stage(invariants, width=width, hidden=hidden)

        self.start = nn.Parameter(torch.zeros(elements, hidden))
        self.first = stage(fields=elements * scales)
        self.second = stage(fields=charges * scales + width)
        self.charges = Linear(hidden, charges)
        self.shells = Linear(scales, shells, bias=False)
        self.passing = nn.Parameter(torch.zeros(shells * width, width))
        self.last = Linear(hidden, hidden)
        self.output = nn.Parameter(torch.zeros(elements, hidden))
        self.register_buffer("order_2_gains", torch.ones((L + 1) ** 2, scales))
        self.register_buffer("unit", torch.ones(()))

    def forward(self, neighbours: NeighbourList, fields: Tensor) -> Tensor:
        """(molecules,)."""
        mixed = self.first.invariants.mix(fields, neighbours.counts)
        state = self.first(mixed, self.start.index_select(0, neighbours.species))

        charges = self.charges(layer_norm(state, state.shape[1:]))
        scattered = replace(neighbours, gains=self.order_2_gains).fields(charges)
        directed = mixed[:, PASSED]
        passed = self.shells(neighbours.radial).mT @ neighbours.gather(directed.flatten(1))
        passed = passed.unflatten(2, directed.shape[1:]).transpose(1, 2).flatten(2) @ self.passing
        mixed = self.second.invariants.mix(torch.cat([scattered, mixed], 2), neighbours.counts)
        mixed = mixed + pad(passed, (0, 0, 1, mixed.shape[1] - 1 - passed.shape[1]))
        # Products of products would otherwise grow without bound on an unusual geometry.
        mixed = mixed * (1 + mixed.square().mean((1, 2), keepdim=True) / 2).rsqrt()
        state = self.second(mixed, state)

        state = state + silu(self.last(silu(state)))
        output = self.output.index_select(0, neighbours.species)
        return neighbours.total((state * output).sum(1)) * self.unit
