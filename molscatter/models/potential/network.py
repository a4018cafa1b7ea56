"""The scattering network: wavelet fields at the nuclei, their products, and scattering again."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from molscatter.features.readouts import Readouts
from molscatter.models.atomwise.weights import draw_normal
from molscatter.models.potential.graph import LONG_RANGE, Graph
from molscatter.models.potential.physics import Physics, typical_binding
from molscatter.models.potential.tables import Tables
from molscatter.molecules.units import DEBYE_PER_E_ANGSTROM

# These keep each term near 1 at the start, and so the optimizer's steps in proportion.
SUM_GAIN = 0.25  # of a sum over an atom's neighbours
CHARGE_GAIN = 0.02
BOUND = 0.6  # an atom whose neighbours' tapers add up to this is wholly bound; I2 has 0.51
PASSED_DEGREE = 2

type Quantity = Literal["energy", "atomization_energy", "dipole", "other"]
ENERGIES = ("energy", "atomization_energy")

type Weights = dict[str, Tensor]


class Outputs(NamedTuple):
    """What the network finds for some frames.

    Attributes:
        values: (frames,), in float64.
        charges: (atoms,), in elementary charges. They add up to each frame's own.
        invariants: (atoms, orders, size): what each order reads of the fields at an atom.
    """

    values: Tensor
    charges: Tensor
    invariants: Tensor


class Network(nn.Module):
    """Each atom has a state, and the wavelet fields read at its nucleus, (lm, atoms, width).

    In each order, the states put weights on the nuclei, which the wavelets sum into the fields.
    Products of the fields update the fields and the states, and the fields are passed on to the
    neighbours. A weight's leading axis has an entry for each order, or for each but the last.
    `Neural` describes the arguments.

    Sizes are read from `shape`, since `len` would fix them in the graph that `exported.py` runs.
    """

    unit: Tensor
    free_atoms: Tensor

    def __init__(
        self,
        readouts: Readouts,
        *,
        orders: int = 3,
        width: int = 32,
        hidden: int = 128,
        quantity: Quantity = "other",
    ) -> None:
        super().__init__()
        self.readouts = readouts
        self.tables = Tables(readouts)
        self.physics = Physics(readouts.elements) if quantity in ENERGIES else None
        self.is_dipole = quantity == "dipole"
        self.orders = orders
        elements, scales, degrees = len(readouts.elements), len(readouts.scales), readouts.L + 1
        later, half, quarter = orders - 1, (width + 1) // 2, (width + 3) // 4
        passed = min(PASSED_DEGREE, readouts.L) + 1
        self.invariant_size = width + degrees * half

        # Each name has its shape, and the size that it is drawn with.
        self.by_element = {
            "state_start": ((elements, hidden), 0.5),
            "near_source": ((elements, width), 0.5),
            "far_source": ((elements, width), 1.0),
            "radial_start": ((elements, width), 0.5),
            "output": ((elements, hidden), 0.0),
        }
        self.by_degree = {
            "mixing": ((orders, degrees, width, width), 1.0),
            "left": ((orders, degrees, width, half), 1.0),
            "right": ((orders, degrees, width, half), 1.0),
            "from_products": ((later, degrees, half, width), 0.5),
            "to_pass": ((later, passed, width, quarter), 1.0),
            "from_passed": ((later, passed, quarter**2, width), 1.0),
        }
        self.by_order = {
            "shapes": ((orders, width, width), 1.0),
            "shells": ((later, width, quarter), 1.0),
            "reader": ((orders, hidden + self.invariant_size, hidden), 1.0),
            "reader_bias": ((orders, 1, hidden), 0.0),
            "writer": ((orders, hidden, hidden), 0.5),
            "to_sources": ((later, hidden, width), 1.0),
        }
        self.shared = {
            "radial_reader": ((scales, width), 0.5),
            "to_shares": ((hidden, 3), 0.3),
            "from_shares": ((3, hidden), 1.0),
            "to_charges": ((hidden, 2), 0.3),
            "common_output": ((hidden, 1), 0.0),
        }
        self.layout = self.by_element | self.by_degree | self.by_order | self.shared
        stacked = self.by_degree | self.by_order
        self._keys = [
            {name: f"{name}_{order}" for name, (shape, _) in stacked.items() if order < shape[0]}
            for order in range(orders)
        ]
        for name, (shape, _) in self.layout.items():
            self.register_parameter(name, nn.Parameter(torch.zeros(shape)))
        self.register_buffer("unit", torch.ones(()))
        self.register_buffer("free_atoms", torch.zeros(elements, dtype=torch.float64))
        self._frozen: Weights | None = None

    @torch.no_grad()
    def initialise(self, *, unit: float, seed: int) -> None:
        """Draw the weights. `unit` is the size of an atom's share of the value."""
        generator = torch.Generator().manual_seed(seed)
        for name, (shape, size) in self.layout.items():
            inputs = 1 if name in self.by_element else shape[-2]
            draw_normal(self.get_parameter(name), size / inputs**0.5, generator)
        self.tables.fill()
        self.unit.fill_(unit)
        self.free_atoms.copy_(torch.from_numpy(typical_binding(self.readouts.elements)))

    def freeze(self) -> "Network":
        """Arrange the weights once and for all. They may not change or move after this."""
        self._frozen = self.requires_grad_(False).arranged()
        return self

    def forward(self, graph: Graph, weights: Weights | None = None) -> Outputs:
        weights = weights or self._frozen or self.arranged()
        squares = graph.offsets.square() @ graph.offsets.new_ones(3)  # `sum` is slow on so few
        near = graph.kinds.shape[0]
        near_squares = squares[:near]
        lengths = near_squares.sqrt()
        taper = (near_squares * -(self.readouts.cutoff**-2) + 1).relu().square()

        directions = graph.offsets[:near] / lengths[:, None]
        start = weights["radial_start"].index_select(0, graph.kinds)
        gaussians = self.tables.gaussians(near_squares)
        radial = silu(torch.addmm(start, gaussians, weights["radial_reader"])) * taper[:, None]
        harmonics = self.tables.harmonics(directions).index_select(0, graph.pairs)
        states, invariants = self._scatter(
            graph,
            harmonics=harmonics * self.tables.parities(graph.signs),
            radial=radial.index_select(0, graph.pairs),
            weights=weights,
        )

        values = (states * weights["output"].index_select(0, graph.species)).sum(1)
        raw, logits = (states @ weights["to_charges"]).unbind(1)
        if self.physics is None:
            charges = _conserved(graph, squares, raw * CHARGE_GAIN, logits)
            if self.is_dipole:
                moments = graph.total(charges[:, None] * graph.positions)
                lengths = (moments.square().sum(1) + 1e-10).sqrt()
                return Outputs(lengths.double() * DEBYE_PER_E_ANGSTROM, charges, invariants)
            return Outputs(graph.total(values.double()), charges, invariants)

        contact = torch.zeros_like(raw).index_add(0, graph.first[:near], taper)
        contact = contact.index_add(0, graph.second[:near], taper)
        alone = (contact * (-1 / BOUND) + 1).relu() ** 3
        charges = _conserved(graph, squares, raw * (1 - alone) * CHARGE_GAIN, logits)
        # A lone neutral atom has exactly its own energy. A lone ion's is learned.
        free = (alone * (1 - charges.square()).relu().square()).double()
        by_pair, own = self.physics.long_range(graph, squares, charges)
        repulsion = self.physics.repulsion(graph.kinds, near_squares, lengths)
        values = values.index_add(
            0, graph.first, by_pair + pad(repulsion, (0, by_pair.shape[0] - near))
        )
        values = torch.lerp((values + own).double(), self.free_atoms.double()[graph.species], free)
        return Outputs(graph.total(values), charges, invariants)

    def _scatter(
        self, graph: Graph, *, harmonics: Tensor, radial: Tensor, weights: Weights
    ) -> tuple[Tensor, Tensor]:
        """The last states and the invariants, from the slots' two factors of the wavelets."""
        states = weights["state_start"].index_select(0, graph.species)
        harmonics = harmonics.view(states.shape[0], -1, harmonics.shape[1]).mT
        sources = graph.gather(weights["far_source"].index_select(0, graph.species))
        sources = sources + weights["near_source"].index_select(0, graph.species)[:, None]
        fields, invariants = states.new_zeros(()), []
        for order in range(self.orders):
            weight = {name: weights[key] for name, key in self._keys[order].items()}
            summed = torch.bmm(harmonics, sources * (radial @ weight["shapes"]).view_as(sources))
            fields = torch.baddbmm(fields, summed.transpose(0, 1), weight["mixing"])
            # Products of products would otherwise grow without bound on an unusual geometry.
            size = (fields * fields).sum(0).sum(1, keepdim=True)
            fields = fields * (size * (0.25 / fields.shape[0] / fields.shape[2]) + 1).rsqrt()

            left, right = torch.bmm(fields, weight["left"]), torch.bmm(fields, weight["right"])
            is_last = order == self.orders - 1
            if not is_last:
                products = self.tables.product(left, right)
                fields = torch.baddbmm(fields, products, weight["from_products"])
            seen = torch.cat([states, fields[0], self.tables.invariants(left, right)], dim=1)
            invariants.append(seen[:, -self.invariant_size :])
            seen = silu(torch.addmm(weight["reader_bias"], seen, weight["reader"]))
            states = torch.addmm(states, seen, weight["writer"])
            if order == 0:
                states = _with_charge_and_spin(graph, states, weights)
            if not is_last:
                sources = graph.gather(states @ weight["to_sources"])
                fields = fields + _passed(graph, radial, fields, weight)
        return states, torch.stack(invariants, dim=1)

    def arranged(self) -> Weights:
        """The parameters in the forms that `forward` reads: by order, by lm, and by pair."""
        found = {name: getattr(self, name) for name in self.layout}
        for name in ("mixing", "from_passed"):
            found[name] = found[name] * SUM_GAIN
        for name in self.by_degree:
            lm = found[name].shape[1] ** 2
            found[name] = found[name].index_select(1, self.tables.degrees[:lm])
        for name in self.by_degree | self.by_order:
            for keys, own in zip(self._keys, found.pop(name).unbind(), strict=False):
                found[keys[name]] = own
        found["radial_start"] = (found["radial_start"][:, None] + found["radial_start"]).flatten(
            0, 1
        )
        found["output"] = (found["output"] * 0.3 + found["common_output"].T) * self.unit
        return found


def _passed(graph: Graph, radial: Tensor, fields: Tensor, weight: Weights) -> Tensor:
    """The neighbours' own fields, summed in radial shells. They carry the torsions."""
    lm, atoms = len(weight["to_pass"]), fields.shape[1]
    sent = graph.gather(torch.bmm(fields[:lm], weight["to_pass"]).transpose(0, 1).flatten(1))
    shells = radial @ weight["shells"]
    is_filled = graph.signs.abs() @ shells.new_ones(1, shells.shape[1])  # broadcasting is slower
    shells = (shells * is_filled).view(atoms, sent.shape[1], -1)
    summed = torch.bmm(shells.mT, sent).unflatten(2, (lm, -1))
    mixed = torch.bmm(summed.permute(2, 0, 1, 3).flatten(2), weight["from_passed"])
    return pad(mixed, (0, 0, 0, 0, 0, len(fields) - lm))


def _with_charge_and_spin(graph: Graph, states: Tensor, weights: Weights) -> Tensor:
    """A positive charge, a negative one and the spin are each shared out over the atoms."""
    if graph.has_no_charge_or_spin():
        return states
    charge, spin = graph.electrons.unbind(1)
    totals = torch.stack([charge.relu(), (-charge).relu(), spin], dim=1)
    shares = _shares(graph, states @ weights["to_shares"]) * totals[graph.owners]
    return torch.addmm(states, shares, weights["from_shares"])


def _conserved(graph: Graph, squares: Tensor, raw: Tensor, logits: Tensor) -> Tensor:
    """Charges that add up to each frame's own: the raw ones less their local mean, and a share.

    Charge moves only within pairs, so neutral molecules beyond `LONG_RANGE` stay neutral.
    """
    first, second = graph.first, graph.second
    reach = (squares.square() * -(LONG_RANGE**-4) + 1).relu().square()
    crowds = torch.ones_like(raw).index_add(0, first, reach).index_add(0, second, reach)
    excess = raw.index_select(0, first) - raw.index_select(0, second)
    flows = 2 * reach * excess / (crowds.index_select(0, first) + crowds.index_select(0, second))
    shares = _shares(graph, logits) * graph.electrons[:, 0].index_select(0, graph.owners)
    return shares.index_add(0, first, flows).index_add(0, second, flows, alpha=-1)


def _shares(graph: Graph, logits: Tensor) -> Tensor:
    """(atoms, ...), which add up to 1 in each frame."""
    weights = torch.sigmoid(logits) + 1e-6
    return weights / graph.total(weights).index_select(0, graph.owners)
