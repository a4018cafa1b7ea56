"""How each atom redistributes its electrons: the kernel of the density operator."""

from math import pi

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, silu

from molscatter.density import MAX_DEGREE, SPHERICAL, TERMS, WIDTHS, bonding_terms
from molscatter.features.batch import Batch
from molscatter.features.neighbours import NeighbourList
from molscatter.features.readouts import Readouts
from molscatter.models.atomwise.invariants import Invariants
from molscatter.models.atomwise.neural.network import Stage
from molscatter.models.atomwise.weights import Linear, draw_linear_layers, draw_normal
from molscatter.operators.contraction import shrinkage
from molscatter.scattering.caching import cached_table
from molscatter.scattering.reductions import by_degree

SHELLS = TERMS[TERMS[:, 2] == 0]
"""The pairs of width and l, each of which has a term for every m."""
_SHELL_OF = torch.from_numpy(np.cumsum(TERMS[:, 2] == -TERMS[:, 1]) - 1)
_LM_OF = torch.from_numpy(TERMS[:, 1] * (TERMS[:, 1] + 1) + TERMS[:, 2])
_RADII = torch.logspace(-2.5, 1.1, 64, dtype=torch.float64)  # Å
_VOLUMES = 4 * pi * _RADII**3 * (_RADII[1] / _RADII[0]).log()
UNIT = 0.02  # about what one neighbour does to an atom, for each of its valence electrons


class DensityNetwork(nn.Module):
    """For each atom a function ψ that turns with the molecule, with ∫|ψ| + |∫ψ| below 1.

    Each neighbour adds harmonics of its direction. Their weights come from both atoms' read-outs,
    and from how the read-outs' fields lie along that direction.

    Args:
        elements: The atomic numbers that it knows.
        width: The number of learned mixtures of fields, for each element and l.
        hidden: The size of the state of each atom and pair.
    """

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
        self.output = nn.Parameter(torch.zeros(len(elements), hidden, len(SHELLS)))
        self.register_buffer("shapes", _shapes(elements))

    @torch.no_grad()
    def initialise(self, sample: Batch, seed: int) -> None:
        """Draw the weights, and bring a sample's fields to a size near 1."""
        generator = torch.Generator().manual_seed(seed)
        draw_normal(self.start, 0.3, generator)
        draw_normal(self.output, 0.01, generator)
        draw_linear_layers(self, generator)
        neighbours, fields = self.readouts.read(sample)
        self.stage.invariants.standardise(fields, neighbours.counts)

    def forward(self, batch: Batch, charges: Tensor) -> Tensor:
        """(atoms, terms). `charges` are the molecules'."""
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

        weights = (self.output @ self.shapes)[:, :, _SHELL_OF] * UNIT
        parts = zip(fields.split(neighbours.counts), weights, strict=True)
        terms = torch.cat([own @ weight for own, weight in parts])
        terms = terms[:, _LM_OF, torch.arange(len(TERMS))]
        norms = total_variation(terms) + terms[:, SPHERICAL].sum(1).abs()
        terms = terms * shrinkage(norms)[:, None]
        order = np.argsort(self.readouts.species(batch.numbers), kind="stable")
        return terms[torch.from_numpy(np.argsort(order))]

    def _directions(self, neighbours: NeighbourList) -> Tensor:
        """The harmonics of each neighbour's unit vector."""
        lengths = (neighbours.angular[:, 1:4].square().sum(1, keepdim=True) + 1e-4).sqrt()
        return neighbours.angular / lengths ** self.stage.invariants.degrees[:, None]


def total_variation(terms: Tensor) -> Tensor:
    """A bound on ∫|ψ| for each row, from the root mean square of ψ on each sphere."""
    harmonics = (terms @ _profiles().to(terms)).unflatten(1, (len(_RADII), -1))
    return (harmonics.square().sum(2) + 1e-30).sqrt() @ _VOLUMES.to(terms)


def _radial(table: np.ndarray) -> Tensor:
    """(terms, radii): each term's root mean square on a sphere."""
    widths, l = torch.from_numpy(WIDTHS[table[:, 0], None]), torch.from_numpy(table[:, 1, None])
    x = _RADII / widths
    return x**l * torch.exp(-x.square() / 2) / (2 * pi * widths**2) ** 1.5 / (2 * l + 1).sqrt()


@cached_table
def _profiles() -> Tensor:
    """(terms, radii × lm)."""
    return (_radial(TERMS)[..., None] * nn.functional.one_hot(_LM_OF)[:, None]).flatten(1)


def _shapes(elements: tuple[int, ...]) -> Tensor:
    """(elements, shells, shells): nearly orthonormal mixtures, as nearby widths overlap."""
    radial, same = _radial(SHELLS), torch.from_numpy(SHELLS[:, 1, None] == SHELLS[:, 1])
    gram = (radial * _VOLUMES * 4 * (_RADII + 0.15) ** 3) @ radial.T * same
    used = torch.from_numpy(bonding_terms(np.array(elements))[:, TERMS[:, 2] == 0])
    mask = used[:, :, None] & used[:, None]
    values, vectors = torch.linalg.eigh(gram * mask)
    return ((vectors * (values + 3e-3).rsqrt()[:, None]) @ vectors.mT * mask * same).float()
