"""How each atom redistributes its electrons: the kernel of the density operator."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from molscatter.density import MAX_DEGREE, TERMS
from molscatter.features.readouts import Readouts
from molscatter.models.atomwise.weights import draw_normal
from molscatter.models.densities.shells import LM_OF, SHELL_OF, SHELLS, UNIT, bounded, shapes_of
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.graph import Graph, Pairs
from molscatter.models.potential.tables import Tables
from molscatter.molecules.molecule import Molecule

CUTOFF = 4.5  # Å
SUM_GAIN = 0.3  # keeps a sum over an atom's neighbours near 1
PASSED = 9  # the fields up to l = 2, which neighbours see


class _Slots(NamedTuple):
    """Of each atom's neighbours, (atoms, slots, ·)."""

    harmonics: Tensor
    radial: Tensor
    taper: Tensor


class DensityNetwork(nn.Module):
    """For each atom a function ψ that turns with the molecule, with ∫|ψ| + |∫ψ| below 1.

    As in a potential, wavelets sum weights on the neighbours into fields at each nucleus, whose
    products update the atom's state. Here a weight also depends on how both atoms' fields lie
    along their bond, and the last fields are themselves the coefficients of ψ.

    Args:
        elements: The atomic numbers that it knows.
        orders: The rounds of wavelets.
        width: The channels of the fields.
        hidden: The size of the state of each atom and pair.
    """

    version = 2
    """Raise it when saved arrays would mean something else."""

    shapes: Tensor
    usual: Tensor
    """(elements, terms): the spherical ψ that the network's own is added to."""

    def __init__(
        self, elements: tuple[int, ...], orders: int = 3, width: int = 32, hidden: int = 64
    ) -> None:
        super().__init__()
        self.parameters_by_name = {"orders": orders, "width": width, "hidden": hidden}
        self.readouts = Readouts(elements, L=MAX_DEGREE, cutoff=CUTOFF)
        self.tables = Tables(self.readouts)
        scales, degrees = len(self.readouts.scales), MAX_DEGREE + 1
        half, quarter, later = width // 2, width // 4, orders - 1
        # Each name has its shape, and the size that it is drawn with. Most lead with the order.
        self.layout = {
            "start": ((len(elements) + 1, hidden), 1.0),  # the last row is for the charge
            "ends": ((orders, 2, hidden, hidden), 0.7),
            "radial": ((orders, scales + 1, hidden), 1.0),
            "to_pass": ((later, 3, width, quarter), 1.0),
            "along": ((later, 6 * quarter, hidden), 0.5),
            "refiner": ((orders, hidden, hidden), 1.0),
            "mixing": ((orders, degrees, hidden + quarter, width), 1.0),
            "factors": ((orders, degrees, width, 2 * half), 1.0),
            "from_products": ((orders, degrees, half, width), 0.5),
            "reader": ((orders, hidden + width + degrees * half, hidden), 1.0),
            "writer": ((orders, hidden, hidden), 0.5),
            "gates": ((hidden, degrees * width), 0.3),
            "output": ((len(elements), hidden + width, len(SHELLS)), 0.02),
        }
        for name, (shape, _) in self.layout.items():
            self.register_parameter(name, nn.Parameter(torch.zeros(shape)))
        self.register_buffer("shapes", shapes_of(elements))
        self.register_buffer("usual", torch.zeros(len(elements), len(TERMS)))

    @torch.no_grad()
    def initialise(self, usual: Tensor, seed: int) -> None:
        """Draw the weights."""
        generator = torch.Generator().manual_seed(seed)
        for name, (shape, size) in self.layout.items():
            draw_normal(self.get_parameter(name), size / shape[-2] ** 0.5, generator)
        self.tables.fill()
        self.usual.copy_(usual)

    def forward(self, molecules: Sequence[Molecule]) -> Tensor:
        """(atoms, terms)."""
        graph = Pairs(Frames.of(molecules), self.readouts).graph().to(self.usual.device)
        weights = {name: self.get_parameter(name) for name in self.layout}
        degrees = self.tables.degrees
        spread = graph.electrons[:, 0] / graph.owners.bincount()
        states = weights["start"][graph.species]
        states = states + 10 * spread[graph.owners, None] * weights["start"][-1]
        slots, fields = self._slots(graph), None
        for order in range(len(weights["ends"])):
            summed = self._sums(graph, slots, states, fields, order)
            mixed = summed @ weights["mixing"][order].index_select(0, degrees)
            fields = mixed if fields is None else fields + mixed
            # Products of products would otherwise grow without bound on an unusual geometry.
            fields = fields * (1 + fields.square().mean((0, 2), keepdim=True) / 4).rsqrt()
            factors = (fields @ weights["factors"][order].index_select(0, degrees)).chunk(2, 2)
            products = self.tables.product(*(each.contiguous() for each in factors))
            fields = fields + products @ weights["from_products"][order].index_select(0, degrees)
            seen = torch.cat([states, fields[0], self.tables.invariants(*factors)], 1)
            states = states + silu(seen @ weights["reader"][order]) @ weights["writer"][order]

        assert fields is not None
        gates = (states @ weights["gates"]).sigmoid().unflatten(1, (MAX_DEGREE + 1, -1))
        gated = 2 * fields * gates.transpose(0, 1)[degrees]
        # The last sums go straight to the terms too; for l = 0, the states take their place.
        direct = torch.cat([states[None], summed[1:, :, : states.shape[1]]])
        output = (weights["output"] @ self.shapes * UNIT).index_select(0, graph.species)
        terms = torch.cat([gated, direct], 2).transpose(0, 1) @ output
        return bounded(terms[:, LM_OF, SHELL_OF] + self.usual[graph.species])

    def _slots(self, graph: Graph) -> _Slots:
        offsets = graph.offsets[graph.pairs]
        squares = offsets.square().sum(1)
        taper = (1 - squares[:, None] / CUTOFF**2).relu().square() * graph.signs.abs()
        harmonics = self.tables.harmonics(offsets * graph.signs * squares[:, None].rsqrt())
        radial = pad(self.tables.gaussians(squares), (0, 1), value=1)
        atoms = len(graph.species)
        return _Slots(*(each.unflatten(0, (atoms, -1)) for each in (harmonics, radial, taper)))

    def _sums(
        self, graph: Graph, slots: _Slots, states: Tensor, fields: Tensor | None, order: int
    ) -> Tensor:
        """Over each atom's neighbours: harmonics times weights, and then their own fields."""
        own, other = states @ self.get_parameter("ends")[order]
        pairs = own[:, None] + graph.gather(other)
        pairs = pairs + slots.radial @ self.get_parameter("radial")[order]
        if fields is not None:
            to_pass = self.get_parameter("to_pass")[order - 1, self.tables.degrees[:PASSED]]
            ours = (fields[:PASSED] @ to_pass).transpose(0, 1)
            theirs = graph.gather(ours.flatten(1)).unflatten(2, (PASSED, -1))
            directions = slots.harmonics[..., :PASSED, None]
            both = torch.cat([ours[:, None] * directions, theirs * directions], 3)
            along = (both.mT @ self.tables.by_degree[:3, :PASSED].T).flatten(2)
            pairs = pairs + along @ self.get_parameter("along")[order - 1]
        pairs = silu(pairs)
        pairs = (pairs + silu(pairs @ self.get_parameter("refiner")[order])) * slots.taper
        summed = slots.harmonics.mT @ pairs
        quarter = self.get_parameter("to_pass").shape[-1]
        passed = summed.new_zeros(len(summed), PASSED, quarter)
        if fields is not None:
            passed = (theirs * pairs[:, :, None, :quarter]).sum(1)
        passed = pad(passed, (0, 0, 0, summed.shape[1] - PASSED))
        return SUM_GAIN * torch.cat([summed, passed], 2).transpose(0, 1)
