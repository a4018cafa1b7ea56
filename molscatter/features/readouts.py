"""Read-outs: invariant polynomials of the fields at each nucleus, summed by element."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import ClassVar, cast

import numpy as np
import torch
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.features.descriptor import Descriptor, Labels, label_table, symbols
from molscatter.features.invariants import scalar_products
from molscatter.features.neighbours import NeighbourList
from molscatter.molecules.shells import electron_counts
from molscatter.scattering.reductions import by_degree

MAX_ELEMENTS = 16  # for the summed features, which then take 0.4 MB a molecule
MANY_ATOMS = 400  # in a batch; for fewer, loading Numba would cost more than it saves

# Indices into `scales`. Nearby scales would add many products, and little else.
_PAIR_SCALES = [1, 3, 5]
_TRIPLE_SCALES = [2, 4, 6]
_MODULUS_SCALE = 3
_OUTER_SCALES = [3, 6]


@dataclass(frozen=True)
class Readouts(Descriptor):
    """Each centre element has four kinds of feature, in this order:

    - the l = 0 fields of each element's channel;
    - Σ_m products of two such fields, for each l;
    - such products times a third, l = 0, field, in the channels of all atoms and of valence;
    - order 2: an atom's modulus U_l times the smoothed U_l' of each element's other atoms.

    The kernel and the network take each atom's fields instead, and learn their own products.

    Attributes:
        scales: The wavelets' widths, Å.
        L: The highest degree l.
        cutoff: Å. The wavelets are tapered to zero here.
    """

    kind = "Readouts"

    elements: tuple[int, ...] = (1, 6, 7, 8, 9, 16, 17)
    scales: tuple[float, ...] = tuple(round(0.35 * 2 ** (k / 3), 3) for k in range(10))
    L: int = 3
    cutoff: float = 5.0

    atoms_per_batch: ClassVar = {"cpu": 600, "cuda": 50_000}
    default_model: ClassVar = None
    is_atomwise: ClassVar = True
    features_are_norms: ClassVar = False

    def __post_init__(self) -> None:
        if self.L < 0:
            raise MolscatterError("L must be at least 0")

    @property
    def reach(self) -> float:
        return self.cutoff

    def regressor_settings(self, model: str) -> dict[str, float]:
        return {"scaling": 0.0}  # the features come in the sizes that suit them

    def neighbour_list(self, batch: Batch) -> NeighbourList:
        """The wavelets of each atom at its neighbours."""
        return NeighbourList.of(
            batch,
            species=self.species(batch.numbers),
            elements=len(self.elements),
            scales=self.scales,
            L=self.L,
            cutoff=self.cutoff,
        )

    def read(self, batch: Batch) -> tuple[NeighbourList, Tensor]:
        """The neighbour list, and each atom's fields, (atoms, lm, elements × scales)."""
        neighbours = self.neighbour_list(batch)
        return neighbours, neighbours.element_fields()

    def field_labels(self) -> list[tuple[str, float]]:
        """The element and scale of each of `NeighbourList.element_fields`."""
        return list(product(symbols(self.elements), self.scales))

    def compute(self, batch: Batch) -> Tensor:
        elements = len(self.elements)
        if elements > MAX_ELEMENTS:
            raise MolscatterError(
                f"{elements} elements make too many summed read-outs; use --model kernel or neural"
            )
        neighbours = self.neighbour_list(batch)
        fuse = len(batch.numbers) >= MANY_ATOMS
        fields = neighbours.element_fields(fuse)
        chosen = fields @ fields.new_tensor(self._selection)
        plain, coarse, merged = chosen.tensor_split([elements * len(_PAIR_SCALES), -1], dim=2)
        triples = _outer(coarse[:, 0], scalar_products(coarse, fuse))

        blocks = by_degree(merged[..., 0].square())
        moduli = (torch.stack([block.sum(1) for block in blocks], 1) + 1e-6).sqrt() - 1e-3
        by_element = _outer(torch.eye(elements).to(moduli)[neighbours.species], moduli)
        smoothed = neighbours.radial[..., _OUTER_SCALES].mT @ neighbours.gather(by_element)

        # The factors bring the kinds to the sizes at which ridge regression weighs them best.
        kinds = (
            4 * fields[:, 0],
            scalar_products(plain, fuse),
            triples,
            _outer(smoothed, moduli / 10),
        )
        slots = neighbours.owners * elements + neighbours.species
        count = neighbours.molecules * elements
        sums = [rows.new_zeros(count, rows.shape[1]).index_add_(0, slots, rows) for rows in kinds]
        return torch.cat(sums, dim=1).view(neighbours.molecules, -1)

    @cached_property
    def _selection(self) -> np.ndarray:
        """The matrix from the element fields to those of the pairs, the triples and order 2."""
        valence = (electron_counts(np.array(self.elements))["valence"] - 4) / 2
        merged = np.column_stack([np.ones_like(valence), valence])
        scales = np.eye(len(self.scales))
        channels = np.eye(len(valence)), merged, merged[:, :1]
        indices = _PAIR_SCALES, _TRIPLE_SCALES, [_MODULUS_SCALE]
        blocks = [np.kron(c, scales[:, p]) for c, p in zip(channels, indices, strict=True)]
        return np.hstack(blocks)

    def labels(self) -> Labels:
        names, degrees = symbols(self.elements), range(self.L + 1)

        def fields(channels: list[str], indices: list[int]) -> list[tuple[str, float]]:
            return [(channel, self.scales[index]) for channel in channels for index in indices]

        def products(factors: list[tuple[str, float]]) -> list[tuple]:
            pairs = list(combinations_with_replacement(factors, 2))
            return [(f"{a}*{b}", 1, s, t, l) for l in degrees for (a, s), (b, t) in pairs]

        coarse = fields(["all", "valence"], _TRIPLE_SCALES)
        rows: list[tuple] = [(name, 1, scale, 0.0, 0, 1.0) for name, scale in self.field_labels()]
        rows += [(*row, 2.0) for row in products(fields(names, _PAIR_SCALES))]
        rows += [
            (f"{pair}*{name}({scale:g})", *rest, 3.0)
            for name, scale in coarse
            for pair, *rest in products(coarse)
        ]
        rows += [
            (f"all*{name}(l{other})", 2, self.scales[_MODULUS_SCALE], self.scales[outer], l, 2.0)
            for outer, name, other, l in product(_OUTER_SCALES, names, degrees, degrees)
        ]
        return label_table([(centre, *row) for centre in names for row in rows])


READOUT = Readouts()


def require_atomwise(descriptor: Descriptor, model: str) -> Readouts:
    """The descriptor as an atomwise model needs it, or an error that names the model."""
    if not descriptor.is_atomwise:
        raise MolscatterError(
            f"the model {model!r} works atom by atom; use it with --preset readout"
        )
    return cast(Readouts, descriptor)


def _outer(first: Tensor, second: Tensor) -> Tensor:
    return (first.flatten(1)[:, :, None] * second[:, None]).flatten(1)
