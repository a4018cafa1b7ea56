"""The kernel of the density operators that earlier releases saved. It only predicts."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad, silu

from molscatter.density import COARSE_TERMS, MAX_DEGREE, TERMS
from molscatter.features.batch import Batch
from molscatter.features.neighbours import NeighbourList
from molscatter.features.readouts import Readouts
from molscatter.models.atomwise.invariants import Invariants
from molscatter.models.atomwise.neural.network import Stage
from molscatter.models.atomwise.weights import Linear
from molscatter.models.densities.shells import LM_OF, SHELL_OF, UNIT, bounded
from molscatter.molecules.molecule import Molecule
from molscatter.scattering.reductions import by_degree


class FirstNetwork(nn.Module):
    """For each atom a function ψ that turns with the molecule, with ∫|ψ| + |∫ψ| below 1.

    Each neighbour adds harmonics of its direction. Their weights come from both atoms' read-outs,
    and from how the read-outs' fields lie along that direction.

    Args:
        elements: The atomic numbers that it knows.
        width: The number of learned mixtures of fields, for each element and l.
        hidden: The size of the state of each atom and pair.
    """

    version = 1
    shapes: Tensor

    def __init__(self, elements: tuple[int, ...], width: int = 8, hidden: int = 64) -> None:
        super().__init__()
        self.parameters_by_name = {"width": width, "hidden": hidden}
        self.readouts = Readouts(elements, L=MAX_DEGREE, cutoff=4.0)
        fields = len(elements) * len(self.readouts.scales)
        width = min(width, fields)
        self.start = nn.Parameter(torch.zeros(len(elements), hidden))
        self.charge = nn.Parameter(torch.zeros(hidden))
        invariants = Invariants(
            elements=len(elements), L=MAX_DEGREE, fields=fields, width=width, rows=4
        )
        self.stage = Stage(invariants, width=width, hidden=hidden)
        self.ends = Linear(hidden, 2 * hidden)
        self.pair = Linear(len(self.readouts.scales) + 4 * width, hidden)
        self.refiner = Linear(hidden, hidden)
        self.output = nn.Parameter(torch.zeros(0))
        self.register_buffer("shapes", torch.zeros(0))

    def forward(self, molecules: Sequence[Molecule]) -> Tensor:
        """(atoms, terms)."""
        batch = Batch.of(molecules, self.start.device)
        charges = torch.tensor([float(molecule.charge) for molecule in molecules])
        neighbours, fields = self.readouts.read(batch)
        mixed = self.stage.invariants.mix(fields, neighbours.counts)
        spread = batch.cast(charges / torch.tensor(batch.sizes))[neighbours.owners, None]
        state = self.stage(mixed, self.start[neighbours.species] + 10 * spread * self.charge)
        own, other = self.ends(layer_norm(state, state.shape[1:])).chunk(2, 1)

        directions = self._directions(neighbours)
        # The first 9 fields are those with l up to 2.
        theirs = neighbours.gather(mixed[:, :9].flatten(1)).unflatten(2, (9, -1))
        along = [neighbours.radial]
        for l in (1, 2):
            lm, unit = slice(l * l, (l + 1) ** 2), by_degree(directions)[l].mT
            along += [unit @ mixed[:, lm], (unit[..., None] * theirs[:, :, lm]).sum(2)]
        pairs = silu(own[:, None] + neighbours.gather(other) + self.pair(torch.cat(along, 2)))
        fields = directions @ (
            (pairs + silu(self.refiner(pairs))) * neighbours.radial[..., -3, None]
        )

        weights = (self.output @ self.shapes)[:, :, SHELL_OF[:COARSE_TERMS]] * UNIT
        parts = zip(fields.split(neighbours.counts), weights, strict=True)
        terms = torch.cat([own @ weight for own, weight in parts])
        terms = terms[:, LM_OF[:COARSE_TERMS], torch.arange(COARSE_TERMS)]
        terms = bounded(pad(terms, (0, len(TERMS) - COARSE_TERMS)))
        order = np.argsort(self.readouts.species(batch.numbers), kind="stable")
        return terms[torch.from_numpy(np.argsort(order))]

    def _directions(self, neighbours: NeighbourList) -> Tensor:
        """The harmonics of each neighbour's unit vector."""
        lengths = (neighbours.angular[:, 1:4].square().sum(1, keepdim=True) + 1e-4).sqrt()
        return neighbours.angular / lengths ** self.stage.invariants.degrees[:, None]
