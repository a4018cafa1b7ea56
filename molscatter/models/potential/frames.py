"""Geometries with their labels, as flat arrays that may lie on disk."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from molscatter.models.arrays import Floats, Forces, Rows
from molscatter.molecules.geometry import Structure
from molscatter.molecules.state import state_of

_BY_ATOM = ("numbers", "positions", "forces", "partial_charges")


@dataclass(frozen=True, kw_only=True)
class Frames:
    """The atoms of all the frames lie along one axis. A label that is not known is NaN.

    Attributes:
        starts: (frames + 1,), where each frame's atoms begin.
        numbers: (atoms,), atomic numbers.
        positions: (atoms, 3), Å.
        states: (frames, 2): the total charge, and the number of unpaired electrons.
        values: (frames,).
        forces: (atoms, 3), in the values' unit per Å.
        partial_charges: (atoms,), in elementary charges.
        families: (frames,). Those that share a value are geometries of the same atoms.
    """

    starts: NDArray[np.int64]
    numbers: NDArray[np.uint8]
    positions: NDArray[np.floating]
    states: NDArray[np.int8]
    values: Floats
    forces: NDArray[np.float32]
    partial_charges: NDArray[np.float32]
    families: NDArray[np.int64]

    @classmethod
    def of(
        cls,
        structures: Sequence[Structure],
        values: Floats | None = None,
        forces: Forces | None = None,
    ) -> Self:
        """Each structure is a family of its own."""
        starts = np.cumsum([0, *(len(structure.numbers) for structure in structures)])
        known = np.full((starts[-1], 3), np.nan, np.float32)
        for start, own in zip(starts, forces or (), strict=False):
            if own is not None:
                known[start : start + len(own)] = own
        return cls(
            starts=starts,
            numbers=np.concatenate([each.numbers for each in structures]).astype(np.uint8),
            positions=np.concatenate([each.positions for each in structures], dtype=np.float64),
            states=np.array([_charge_and_spin(each) for each in structures], np.int8),
            values=np.full(len(structures), np.nan) if values is None else values,
            forces=known,
            partial_charges=np.full(starts[-1], np.nan, np.float32),
            families=np.arange(len(structures)),
        )

    @classmethod
    def joined(cls, parts: Sequence["Frames"]) -> Self:
        names = [field.name for field in fields(cls) if field.name != "starts"]
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        sizes = np.concatenate([[0], *(part.sizes for part in parts)])
        return cls(starts=np.cumsum(sizes), **arrays)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """What `save` wrote. It stays on disk until `take` reads some frames."""
        paths = {field.name: folder / f"{field.name}.npy" for field in fields(cls)}
        return cls(**{name: np.asarray(np.load(path, "r")) for name, path in paths.items()})

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, array in vars(self).items():
            np.save(folder / f"{name}.npy", array)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    @property
    def owners(self) -> NDArray[np.int64]:
        """Each atom's frame."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def has_forces(self) -> bool:
        return not np.isnan(self.forces[:, 0]).all()

    def centred(self) -> Floats:
        """The positions, from each frame's centre of nuclear charge."""
        weights, starts = self.numbers[:, None].astype(float), self.starts[:-1]
        sums = np.add.reduceat(weights * self.positions, starts)
        return self.positions - np.repeat(sums / np.add.reduceat(weights, starts), self.sizes, 0)

    def by_frame(self, array: NDArray) -> list[NDArray]:
        """An array along the atoms, cut at the frames' ends."""
        return [array[start:end] for start, end in pairwise(self.starts.tolist())]

    def atoms_of(self, rows: Rows) -> tuple[Rows, Rows]:
        """The `starts` of those frames by themselves, and where their atoms are here."""
        sizes = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        return starts, np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], sizes)

    def take(self, rows: Rows) -> Self:
        starts, atoms = self.atoms_of(rows)
        arrays = {
            name: array.take(atoms if name in _BY_ATOM else rows, axis=0)
            for name, array in vars(self).items()
            if name != "starts"
        }
        return type(self)(starts=starts, **arrays)


def _charge_and_spin(structure: Structure) -> tuple[int, int]:
    """An unstated spin is the lowest."""
    charge, multiplicity = state_of(structure)
    return charge, multiplicity - 1 if multiplicity else (int(structure.numbers.sum()) - charge) % 2
