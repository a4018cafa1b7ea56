"""Each atom's surroundings as a short vector of invariants, whatever the number of elements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from molscatter.features.batch import Batch, chunks
from molscatter.models.arrays import Floats, Rows
from molscatter.models.uncertainty.bonding import Bonding, are_bonds, classify
from molscatter.models.uncertainty.pairs import Pairs
from molscatter.molecules.geometry import LAST_ELEMENT, Structure
from molscatter.molecules.shells import electron_counts, period

ATOMS_PER_BATCH = 2000

# Saved models hold these invariants, so a change below needs a new version of the uncertainty.
CUTOFF = 3.6  # Å
SHELLS, SHELL_WIDTH = np.array([1.5, 2.0, 2.5, 3.0]), 0.3  # Å
RELAXED = 1.05  # few bonds at a minimum are longer, in units of the covalent radii

# The weights were chosen on training files of QM9, QM7, QM7-X and generated molecules, for
# intervals that follow the errors and for flagging a stretched bond early.
PARTNERS, LENGTHS, OVERSTRETCH, ANGLES, UNBONDED, SECOND_SHELL = 0.5, 10, 10, 0.5, 0.15, 0.15


@dataclass(frozen=True)
class Environments:
    """The atoms of several molecules along one axis, in the order given.

    Attributes:
        types: (atoms,). Atoms of one type have the same element and `Bonding`.
        invariants: (atoms, invariants). Rotation, reflection and reordering leave them alone.
        sizes: (molecules,), the atoms in each.
    """

    types: NDArray[np.int64]
    invariants: NDArray[np.float32]
    sizes: Rows

    @classmethod
    def in_batches(cls, structures: Sequence[Structure]) -> Iterator["Environments"]:
        """Consecutive molecules, a few thousand atoms at a time."""
        for rows in chunks([len(s.numbers) for s in structures], ATOMS_PER_BATCH):
            batch = Batch.of(structures[rows], device=torch.device("cpu"))
            near = Pairs.of(batch, CUTOFF)
            bonded = are_bonds(batch.numbers, near)
            bonds = near.where(bonded)
            invariants = _invariants(batch.numbers, bonds=bonds, unbonded=near.where(~bonded))
            yield cls(
                types=batch.numbers * len(Bonding) + classify(batch.numbers, near, bonds),
                invariants=invariants.astype(np.float32),
                sizes=np.array(batch.sizes),
            )

    @classmethod
    def joined(cls, parts: Sequence["Environments"]) -> "Environments":
        return cls(
            types=np.concatenate([part.types for part in parts]),
            invariants=np.concatenate([part.invariants for part in parts]),
            sizes=np.concatenate([part.sizes for part in parts]),
        )

    @property
    def numbers(self) -> NDArray[np.int64]:
        return self.types // len(Bonding)

    @property
    def bonding(self) -> NDArray[np.int64]:
        return self.types % len(Bonding)

    @property
    def starts(self) -> Rows:
        """(molecules,), each one's first atom."""
        return self.sizes.cumsum() - self.sizes


def _element_traits() -> Floats:
    """(atomic numbers, 4): is hydrogen, is heavier, and a heavier element's group and period."""
    numbers = np.arange(LAST_ELEMENT + 1)
    group = (np.minimum(electron_counts(numbers)["valence"], 8) - 4) / 2
    row = np.sqrt(np.abs(period(numbers) - 2))
    heavy = np.column_stack([np.ones(len(numbers)), group, row])
    return np.column_stack([numbers == 1, np.where(numbers[:, None] > 1, heavy, 0)])


_TRAITS = _element_traits()


def _invariants(numbers: NDArray[np.int64], *, bonds: Pairs, unbonded: Pairs) -> Floats:
    traits, strains = _TRAITS[numbers[bonds.other]], bonds.stretches[:, None] - 1
    partners, lengths = bonds.total(traits), bonds.total(traits * strains)
    overstretch = bonds.total(np.maximum(bonds.stretches[:, None] - RELAXED, 0))
    angles = _angles(bonds)
    own = np.column_stack([partners, 5 * (lengths[:, 0] + lengths[:, 1]), angles])

    distances = unbonded.lengths[:, None]
    shells = np.exp(-0.5 * np.square((distances - SHELLS) / SHELL_WIDTH))
    shells *= 1 - (distances / CUTOFF) ** 8
    surroundings = _outer(shells, _TRAITS[numbers[unbonded.other], :3])
    return np.hstack(
        [
            PARTNERS * partners,
            LENGTHS * lengths,
            OVERSTRETCH * overstretch,
            ANGLES * angles,
            UNBONDED * unbonded.total(surroundings),
            SECOND_SHELL * bonds.total(own[bonds.other]),
        ]
    )


def _angles(bonds: Pairs) -> Floats:
    """(atoms, 3): the norms of the first three moments of the bonds' directions."""
    first = bonds.directions
    second = _outer(first, first)
    moments = np.hstack([first, second - np.eye(3).ravel() / 3, _outer(second, first)])
    return np.sqrt(np.add.reduceat(np.square(bonds.total(moments)), [0, 3, 12], axis=1))


def _outer(left: Floats, right: Floats) -> Floats:
    products = np.einsum("pa,pb->pab", left, right)
    return products.reshape(len(left), left.shape[1] * right.shape[1])
