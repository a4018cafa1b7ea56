"""What kind of geometries a model was trained on, and so which questions it can answer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from molscatter.molecules.bonds import atom_classes, find_bonds
from molscatter.molecules.molecule import Molecule, is_built

SAMPLE = 300  # molecules

# Equivalent bonds, such as a methyl group's, have nearly one length in a minimum. Nine in ten
# such classes spread by under 0.005 Å in QM7, QM9 and sets of conformers; at 300 K three in four
# spread by over 0.025 Å.
THERMAL_SPREAD = 0.015  # Å
THERMAL_SHARE = 0.2


@dataclass(frozen=True)
class Geometries:
    """The training geometries, in summary.

    Attributes:
        origins: How they were made, such as `mmff94` or `as given`.
        show_slopes: Whether they were displaced from their minima, or came with forces.
        cover_built: Whether a geometry that was built from SMILES is like them.
        relax_built: Whether such a geometry is first replaced by its lowest conformer.
    """

    origins: tuple[str, ...]
    show_slopes: bool
    cover_built: bool
    relax_built: bool = False

    @classmethod
    def of(cls, molecules: Sequence[Molecule], *, with_forces: bool, relaxed: bool = False) -> Self:
        displaced = not relaxed and are_displaced(molecules)
        built = sum(is_built(molecule.geometry) for molecule in molecules)
        return cls(
            origins=tuple(sorted({molecule.geometry for molecule in molecules})),
            show_slopes=displaced or with_forces,
            cover_built=displaced or 2 * built >= len(molecules),
            relax_built=relaxed,
        )

    def needs_relaxing(self, molecule: Molecule) -> bool:
        """A potential takes given coordinates as they are, whatever built them."""
        may_move = molecule.is_drawn or not self.show_slopes
        return self.relax_built and is_built(molecule.geometry) and may_move

    def doubt(self, molecule: Molecule) -> str:
        """Why the way that its geometry was made puts a molecule outside the domain, or ""."""
        if is_built(molecule.geometry) and not self.cover_built:
            return "its geometry was built from its bonds, and the model learned from no such"
        return ""

    def remark(self, molecule: Molecule) -> str:
        """That a geometry which came with the molecule has another origin than these, or ""."""
        # A model without origins has seen geometries of every kind.
        if not self.origins or is_built(molecule.geometry) or molecule.geometry in self.origins:
            return ""
        return (
            f"its geometry ({molecule.geometry}) was not made as the training set's were "
            f"({', '.join(self.origins)})"
        )


def are_displaced(molecules: Sequence[Molecule]) -> bool:
    """Whether a fair share of the geometries lie away from their minima."""
    sample = np.random.default_rng(0).permutation(len(molecules))[:SAMPLE]
    lengths = defaultdict(list)
    for row in sample:
        molecule = molecules[row]
        bonds = find_bonds(molecule)
        ends = atom_classes(molecule.numbers, bonds)[bonds]
        vectors = molecule.positions[bonds[:, 0]] - molecule.positions[bonds[:, 1]]
        for classes, length in zip(ends.tolist(), np.linalg.norm(vectors, axis=1), strict=True):
            lengths[molecule.charge, molecule.multiplicity, frozenset(classes)].append(length)
    spreads = np.array([np.std(same, ddof=1) for same in lengths.values() if len(same) > 1])
    return bool(len(spreads) and np.mean(spreads > THERMAL_SPREAD) >= THERMAL_SHARE)
