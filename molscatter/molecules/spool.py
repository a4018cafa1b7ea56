"""Sequences that may exceed memory: the first items stay in it, and the rest go to a file."""

import os
import pickle
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError

IN_MEMORY = 2_500_000  # atoms; those of QM9's 134,000 molecules take about 200 MB


def spooled[T](items: Iterable[T], atoms: Callable[[T], int]) -> Sequence[T]:
    """The items, as a list if they have at most `IN_MEMORY` atoms. `atoms` counts an item's."""
    held: list[T] = []
    total, stream = 0, iter(items)
    for item in stream:
        total += atoms(item)
        if total > IN_MEMORY:
            spool = _Spool(held, chain([item], stream))
            return Selection(spool.item, np.arange(spool.count))
        held.append(item)
    return held


def selected[T](items: Sequence[T], rows: NDArray[np.intp]) -> Sequence[T]:
    """The items in those rows. What lies in a file stays there."""
    if isinstance(items, Selection):
        return Selection(items.read, items.rows[rows])
    return [items[row] for row in rows]


class Selection[T](Sequence[T]):
    """Items that are read anew each time that they are asked for, by any thread."""

    def __init__(self, read: Callable[[int], T], rows: NDArray[np.intp]) -> None:
        self.read, self.rows = read, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Selection(self.read, self.rows[index])
        return self.read(self.rows[index])

    def __iter__(self) -> Iterator[T]:
        return map(self.read, self.rows)


class _Spool[T]:
    """The file has no name, so nothing but what this wrote is ever unpickled."""

    def __init__(self, held: list[T], others: Iterable[T]) -> None:
        self._held, self._ends = held, array("q", [0])
        self._file = TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for item in others:
            self._append(pickle.dumps(item))
        self.count = len(held) + len(self._ends) - 1

    def _append(self, content: bytes) -> None:
        self._ends.append(self._ends[-1] + len(content))
        try:
            while content:
                content = content[self._file.write(content) :]
        except OSError as error:
            raise MolscatterError(
                f"data of this size wait in {gettempdir()}, which cannot hold them "
                f"({error.strerror}); name another folder in TMPDIR"
            ) from None

    def item(self, row: int) -> T:
        place = row - len(self._held)
        if place < 0:
            return self._held[row]
        start, end = self._ends[place : place + 2]
        return pickle.loads(os.pread(self._file.fileno(), end - start, start))
