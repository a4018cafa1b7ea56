"""The terms of a potential that no training set could teach. Energies are in kcal/mol."""

import numpy as np
import torch
from torch import Tensor, nn

from molscatter.models.arrays import Floats
from molscatter.models.potential.graph import LONG_RANGE, Graph
from molscatter.molecules.bonds import BONDING_RADII
from molscatter.molecules.shells import electron_counts
from molscatter.molecules.units import COULOMB

# The universal screening function of Ziegler, Biersack and Littmark (1985).
ZBL_WEIGHTS = 0.18175, 0.50986, 0.28022, 0.02817
ZBL_RATES = 3.19980, 0.94229, 0.40290, 0.20162
ZBL_LENGTH = 0.46850  # Å
WALL = 0.8  # of a single bond's length, where the repulsion ends; a triple bond has 0.78

SMEARING = 2.5  # Å; nearer than this, the long-range terms level off and the network takes over
DISPERSION = 35.0  # √C6 over the covalent radius squared: within a third for H, C to F, and S to I
HALF_BOND = 45.0  # of a typical single bond's energy


def typical_binding(elements: tuple[int, ...]) -> Floats:
    """(elements,): roughly how far a free atom lies above a bound one, where no data tell."""
    valence = electron_counts(np.array(elements))["valence"]
    return HALF_BOND * np.minimum(valence, 8 - valence).clip(0).astype(float)


class Physics(nn.Module):
    """Nuclear repulsion, electrostatics and dispersion.

    Attributes:
        dispersion: (elements,), a learned factor for each one's √C6.
    """

    pair_constants: Tensor
    screening: Tensor
    root_c6: Tensor

    def __init__(self, elements: tuple[int, ...]) -> None:
        super().__init__()
        numbers = torch.tensor(elements, dtype=torch.float64)
        radii = torch.from_numpy(BONDING_RADII[list(elements)])
        strengths = COULOMB * numbers[:, None] * numbers
        rates = (numbers[:, None] ** 0.23 + numbers**0.23) / ZBL_LENGTH
        ends = WALL * (radii[:, None] + radii)
        constants = torch.stack([strengths, -rates, -(ends**-2)], dim=2)
        self.register_buffer("pair_constants", constants.float(), persistent=False)
        screening = numbers.new_tensor([ZBL_RATES, ZBL_WEIGHTS])
        self.register_buffer("screening", screening.float(), persistent=False)
        self.register_buffer("root_c6", DISPERSION * radii.float() ** 2, persistent=False)
        self.dispersion = nn.Parameter(torch.ones(len(elements)))

    def repulsion(self, kinds: Tensor, squares: Tensor, lengths: Tensor) -> Tensor:
        """(pairs,), from their indices among the pairs of elements and their distances (pairs,)."""
        strength, rate, end = self.pair_constants.flatten(0, 1).index_select(0, kinds).unbind(1)
        screened = torch.outer(lengths * rate, self.screening[0]).clamp(min=-30).exp()
        switch = (squares * end + 1).relu() ** 3
        return screened @ self.screening[1] * switch * strength / lengths

    def long_range(self, graph: Graph, squares: Tensor, charges: Tensor) -> tuple[Tensor, Tensor]:
        """The energies of the pairs, (pairs,), and of each atom's smeared charge, (atoms,).

        Coulomb's law is bent to reach zero with no slope at `LONG_RANGE`. The bend is a constant,
        which only shifts each total charge's energy, and r⁴, which is small within a molecule.
        """
        end = LONG_RANGE**4
        at_end = (end + SMEARING**4) ** -0.25
        slope = at_end**5 / 4
        shift = at_end + slope * end

        fourth = squares.square().clamp(max=end)
        inverse_square = (fourth + SMEARING**4).rsqrt()
        coulomb = torch.add(inverse_square.sqrt() - shift, fourth, alpha=slope)
        dispersion = inverse_square**3 * (fourth - end).square()
        root_c6 = (self.root_c6 * self.dispersion / end).index_select(0, graph.species)
        products = charges.index_select(0, graph.first) * charges.index_select(0, graph.second)
        c6 = root_c6.index_select(0, graph.first) * root_c6.index_select(0, graph.second)
        own = charges.square() * (COULOMB * (1 / SMEARING - shift) / 2)
        return torch.addcmul(dispersion * -c6, products, coulomb, value=COULOMB), own
