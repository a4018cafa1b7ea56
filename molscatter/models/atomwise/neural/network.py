"""A small network for each element, on read-outs of order 1 and of a learned order 2."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad, silu

from molscatter.features.neighbours import NeighbourList
from molscatter.features.readouts import Readouts
from molscatter.models.atomwise.invariants import Invariants, sizes_by_degree
from molscatter.models.atomwise.kind import AtomwiseKind

PASSED = slice(1, 9)  # the fields with l = 1 and 2


class Stage(nn.Module):
    """Fields -> their mixtures, and an update of each atom's hidden state."""

    def __init__(self, invariants: Invariants, width: int, hidden: int) -> None:
        super().__init__()
        self.invariants = invariants
        self.reader, self.refiner = (
            nn.Linear(width + invariants.size, hidden),
            nn.Linear(hidden, hidden),
        )

    def forward(self, mixed: Tensor, state: Tensor) -> Tensor:
        state = state + self.reader(torch.cat([mixed[:, 0], self.invariants.products(mixed)], 1))
        return state + self.refiner(silu(state))


class Network(nn.Module):
    """Order 2 scatters again, from two densities that order 1 has put on the nuclei: learned
    charges, and the directed fields themselves, which carry torsions and conjugation.

    Mixing, starting state and output belong to each element. The layers between are shared, so
    that rare elements learn from common ones.
    """

    order_2_gains: Tensor
    unit: Tensor

    def __init__(
        self,
        readouts: Readouts,
        width: int = 12,
        rows: int = 6,
        hidden: int = 128,
        charges: int = 3,
        shells: int = 2,
    ) -> None:
        super().__init__()
        elements, scales, L = len(readouts.elements), len(readouts.scales), readouts.L
        width = min(width, elements * scales)
        self.start = nn.Parameter(0.3 * torch.randn(elements, hidden))
        self.first = Stage(Invariants(elements, L, elements * scales, width, rows), width, hidden)
        self.second = Stage(
            Invariants(elements, L, charges * scales + width, width, rows), width, hidden
        )
        nn.init.normal_(self.second.invariants.mixing, std=0.15)
        self.charges = nn.Linear(hidden, charges)
        self.shells = nn.Linear(scales, shells, bias=False)
        self.passing = nn.Parameter(torch.zeros(shells * width, width))
        self.last = nn.Linear(hidden, hidden)
        self.output = nn.Parameter(torch.zeros(elements, hidden))
        self.register_buffer("order_2_gains", torch.ones((L + 1) ** 2, scales))
        self.register_buffer("unit", torch.ones(()))

    @torch.no_grad()
    def initialise(self, around: NeighbourList, fields: Tensor, unit: float) -> None:
        """Bring the fields of a sample to a size of about 1. `unit` is the output's."""
        invariants = self.first.invariants
        invariants.standardise(fields, around.counts)
        plain = around.fields(fields.new_ones(len(fields), 1))
        self.order_2_gains = (
            around.gains / sizes_by_degree(plain).clamp(min=1e-4)[invariants.degrees]
        )
        self.unit.fill_(unit)

    def forward(self, around: NeighbourList, fields: Tensor) -> Tensor:
        mixed = self.first.invariants.mix(fields, around.counts)
        state = self.first(mixed, self.start[around.species])

        charges = self.charges(layer_norm(state, state.shape[1:]))
        scattered = replace(around, gains=self.order_2_gains).fields(charges)
        directed = mixed[:, PASSED]
        passed = self.shells(around.radial).mT @ around.gather(directed.flatten(1))
        passed = passed.unflatten(2, directed.shape[1:]).transpose(1, 2).flatten(2) @ self.passing
        mixed = self.second.invariants.mix(torch.cat([scattered, mixed], 2), around.counts)
        mixed = mixed + pad(passed, (0, 0, 1, mixed.shape[1] - 1 - passed.shape[1]))
        # Products of products would otherwise grow without bound on an unusual geometry.
        state = self.second(
            mixed * (1 + mixed.square().mean((1, 2), keepdim=True) / 2).rsqrt(), state
        )

        state = state + silu(self.last(silu(state)))
        return around.total((state * self.output[around.species]).sum(1)) * self.unit


NEURAL = AtomwiseKind(
    regressor="molscatter.models.atomwise.neural.regressor:Neural", module=Network
)
