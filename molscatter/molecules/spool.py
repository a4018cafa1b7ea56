"""Molecules that wait their turn: in memory at first, and then in a temporary file."""

import pickle
from collections.abc import Iterator
from itertools import pairwise
from tempfile import TemporaryFile
from typing import IO, Self

import numpy as np

from molscatter.molecules.molecule import Molecule

IN_MEMORY = 2_500_000  # atoms; those of QM9's 134,000 molecules take about 200 MB


class Spool:
    """A context manager that takes batches of molecules, and gives them back in order."""

    def __init__(self) -> None:
        self._held: list[Molecule] = []
        self._atoms = self._written = 0
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file:
            self._file.close()

    def extend(self, batch: list[Molecule]) -> None:
        """Appends the molecules."""
        sizes = [len(molecule.numbers) for molecule in batch]
        self._atoms += sum(sizes)
        if self._atoms <= IN_MEMORY:
            self._held += batch
            return
        # The file has no name, so nothing but this is ever unpickled. Arrays are joined, since
        # each one takes as long to pickle as all the rest of a molecule.
        self._file = self._file or TemporaryFile()  # noqa: SIM115
        numbers = np.concatenate([molecule.numbers for molecule in batch])
        positions = np.concatenate([molecule.positions for molecule in batch])
        others = [vars(molecule) | {"numbers": None, "positions": None} for molecule in batch]
        pickle.dump((sizes, numbers.astype(np.uint8), positions, others), self._file)
        self._written += 1

    def __iter__(self) -> Iterator[Molecule]:
        yield from self._held
        if self._file is None:
            return
        self._file.seek(0)
        for _ in range(self._written):
            sizes, numbers, positions, others = pickle.load(self._file)
            numbers = numbers.astype(np.int64)
            ends = pairwise(np.cumsum([0, *sizes]).tolist())
            for (start, stop), fields in zip(ends, others, strict=True):
                molecule = object.__new__(Molecule)  # as pickle makes one, so its id stays cached
                vars(molecule).update(
                    fields, numbers=numbers[start:stop], positions=positions[start:stop]
                )
                yield molecule
