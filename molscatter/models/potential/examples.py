"""A training set for the network, which becomes `Frames` a few molecules at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from molscatter.features.batch import chunks
from molscatter.models.arrays import Floats, Forces, Rows
from molscatter.models.potential.frames import Frames
from molscatter.molecules.geometry import Structure

PIECE_ATOMS = 250_000


@dataclass(frozen=True, kw_only=True)
class Examples:
    """The sequences may be `spooled`, and are never read whole.

    Attributes:
        structures: The molecules.
        sizes: (molecules,), the atoms in each.
        values: (molecules,).
        forces: None unless some molecule has any.
        charges: For each molecule, the partial charges to learn, (atoms,).
    """

    structures: Sequence[Structure]
    sizes: NDArray[np.int64]
    values: Floats
    forces: Forces | None = None
    charges: Sequence[NDArray[np.floating]] | None = None

    @classmethod
    def of(cls, structures: Sequence[Structure], values: Floats, forces: Forces) -> "Examples":
        return cls(
            structures=structures,
            sizes=np.array([len(structure.numbers) for structure in structures]),
            values=values,
            forces=forces if any(own is not None for own in forces) else None,
        )

    def __len__(self) -> int:
        return len(self.values)

    def frames(self, rows: Rows) -> Frames:
        forces = self.forces and [self.forces[row] for row in rows]
        frames = Frames.of([self.structures[row] for row in rows], self.values[rows], forces)
        if self.charges is None:
            return frames
        return replace(frames, partial_charges=np.concatenate([self.charges[row] for row in rows]))

    def pieces(self, rows: Rows | None = None) -> Iterator[Frames]:
        """Those rows, or all, in parts that fit in memory."""
        rows = np.arange(len(self)) if rows is None else rows
        return (self.frames(rows[part]) for part in chunks(self.sizes[rows], PIECE_ATOMS))
