"""Reading the tables of one committed state.

A table only grows, and compaction keeps the order of its rows. So a row number never changes
its meaning: what was read once stays true, and a reader whose segment was merged away finds the
same rows in its successor. Readers therefore need no lock.

A row that the user removes or replaces keeps its place, and is listed in the history table.
`rows`, `column` and `find` leave such rows out; `stored` and `take` go by row number.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.errors import MolscatterError
from molscatter.storage.engine.manifest import read_commit
from molscatter.storage.engine.segment import Chunked, DamageError
from molscatter.storage.engine.state import (
    FORCES,
    HISTORY,
    INPUTS,
    MOLECULES,
    PER_ATOM,
    REMOVABLE,
    VALUES,
    WANTED,
    SegmentEntry,
    State,
    Table,
)

type Ids = NDArray[np.int64]
type Cache = dict[tuple[Any, ...], Any]
ABSENT = -1
NO_IDS: Ids = np.empty(0, np.int64)


@dataclass(frozen=True)
class _Index:
    ids: Ids
    """Sorted. Of equal ones, the latest row comes last."""
    rows: Ids
    covered: int
    """How many of the table's rows it knows of."""
    revision: tuple[Any, ...]

    def extended(self, ids: Ids, rows: Ids, covered: int) -> "_Index":
        order = np.argsort(ids)
        if (np.diff(ids[order]) == 0).any():  # only if the history is lost; stable is slower
            order = np.argsort(ids, kind="stable")
        ids, rows = ids[order], rows[order]
        if len(self.ids):
            places = np.searchsorted(self.ids, ids, side="right")
            ids, rows = np.insert(self.ids, places, ids), np.insert(self.rows, places, rows)
        return _Index(ids, rows, covered, self.revision)


class Snapshot:
    """One state's tables.

    Args:
        root: The store's folder.
        state: As committed.
        cache: What earlier snapshots of the store have read.
        shows_removed: Whether removed molecules count as present.
    """

    def __init__(
        self, root: Path, state: State, cache: Cache, *, shows_removed: bool = False
    ) -> None:
        self.root = root
        self.state = state
        self.cache = cache
        self.shows_removed = shows_removed

    def length(self, table: str, column: str = "id") -> int:
        """The number of stored entries, hidden ones included."""
        if table not in self.state.tables:
            return 0
        return sum(entry.lengths[column] for entry in self.state.tables[table].segments)

    def count(self, table: str) -> int:
        """The number of rows that are present."""
        return self.length(table) - len(self.hidden(table))

    def rows(self, table: str) -> Ids:
        """The numbers of the rows that are present."""
        return np.delete(np.arange(self.length(table)), self.hidden(table))

    def withdrawn(self, table: str) -> Ids:
        """The rows that were themselves removed or replaced, or came by an undone replacement."""
        return self._in_force(table, "row")

    def hidden(self, table: str) -> Ids:
        """The rows that are withdrawn, or that belong to a removed molecule."""
        if not self.length(HISTORY) or not self.length(table) or table in (INPUTS, WANTED):
            return NO_IDS
        slot = self.state.tables[table].lineage, "hidden", self.shows_removed
        version = self._revision(), self.length(table)
        cached_version, rows = self.cache.get(slot, (None, NO_IDS))
        if cached_version != version:
            rows = NO_IDS if table == MOLECULES else self.withdrawn(table)
            removed = NO_IDS if self.shows_removed else self.removed_ids()
            if len(removed):
                is_hidden = np.isin(self.stored(table, "id"), removed)
                is_hidden[rows] = True
                rows = np.flatnonzero(is_hidden)
            self.cache[slot] = version, rows
        return rows

    def removed_ids(self) -> Ids:
        """Of the molecules that the user removed."""
        return self._in_force(MOLECULES, "molecule")

    def column(self, table: str, name: str) -> NDArray[Any]:
        """A column's entries for the rows that are present."""
        entries, hidden = self.stored(table, name), self.hidden(table)
        if not len(hidden):
            return entries
        is_present = np.ones(self.length(table), bool)
        is_present[hidden] = False
        if name in PER_ATOM:
            is_present = np.repeat(is_present, self.stored(table, "size"))
        return entries[is_present]

    def stored(self, table: str, name: str) -> NDArray[Any]:
        """A whole column, read-only. It stays in memory, so wide ones are read with `take`."""
        length = self.length(table, name)
        if not length:
            return NO_IDS
        slot = self.state.tables[table].lineage, "column", name
        known = self.cache.get(slot, ())
        if len(known) < length:
            fresh = self.take(table, name, range(len(known), length))
            known = np.concatenate([known, fresh]) if len(known) else fresh
            known.flags.writeable = False
            self.cache[slot] = known
        return known[:length]

    def ids_with(self, table: str, code: int) -> Ids:
        """The molecules that have a row with that code."""
        return self.column(table, "id")[self.column(table, "code") == code]

    def find(self, table: str, ids: ArrayLike, code: int | None = None) -> Ids:
        """The row of each id (with that code, in a table that has codes), or ABSENT."""
        ids, length = np.asarray(ids, np.int64), self.length(table)
        index = self._index(table, code) if length and len(ids) else None
        if index is None or not len(index.ids):
            return np.full(len(ids), ABSENT)
        places = np.searchsorted(index.ids, ids, side="right") - 1
        rows = index.rows[places]
        return np.where((index.ids[places] == ids) & (rows < length), rows, ABSENT)

    def require(self, table: str, ids: ArrayLike) -> Ids:
        """The row of each id; an error if one has none."""
        rows = self.find(table, ids)
        absent = np.asarray(ids)[rows == ABSENT]
        if len(absent):
            cause = ", which was removed" if absent[0] in self.removed_ids() else ""
            raise MolscatterError(
                f"{self.root}: {table} lacks the molecule with id {absent[0]}{cause}"
            )
        return rows

    def take(self, table: str, name: str, rows: Ids | range) -> NDArray[Any]:
        """Those rows of a column, in that order. Only the chunks that hold them are read."""
        if table not in self.state.tables:
            return np.empty(0)
        record = self.state.tables[table]
        while True:
            try:
                return self._gather(record, name, rows)
            except DamageError:
                latest = read_commit(self.root).state.tables.get(table)
                if self._is_current(record, latest):
                    raise
                if not latest or latest.lineage != record.lineage:
                    raise MolscatterError(
                        f"{self.root}: {table} was rebuilt while it was being read; start again"
                    ) from None
                record = latest

    def take_atoms(self, table: str, name: str, rows: Ids) -> list[NDArray[Any]]:
        """For each of those rows, its stretch of a column that has an entry per atom."""
        if not len(rows):
            return []
        sizes = self.stored(table, "size")
        counts = sizes[rows].astype(np.int64)
        ends = np.cumsum(counts)
        shifts = np.cumsum(sizes, dtype=np.int64)[rows] - ends
        flat = self.take(table, name, np.repeat(shifts, counts) + np.arange(ends[-1]))
        return [flat[end - count : end] for end, count in zip(ends, counts, strict=True)]

    def values(self, codes: Sequence[int], ids: ArrayLike) -> NDArray[np.float64]:
        """Each molecule's value of the first of those columns that has one, or NaN."""
        ids = np.asarray(ids, np.int64)
        rows = np.full(len(ids), ABSENT)
        for code in codes:
            rows[rows == ABSENT] = self.find(VALUES, ids[rows == ABSENT], code)
        values = np.full(len(ids), np.nan)
        values[rows != ABSENT] = self.take(VALUES, "value", rows[rows != ABSENT])
        return values

    def forces(self, code: int, ids: Ids) -> dict[int, NDArray[np.float64]]:
        """By id, the forces in that force column, of those molecules that have them."""
        rows = self.find(FORCES, ids, code)
        arrays = self.take_atoms(FORCES, "forces", rows[rows != ABSENT])
        return dict(zip(ids[rows != ABSENT].tolist(), arrays, strict=True))

    def _in_force(self, table: str, name: str) -> Ids:
        """A column of the history, sorted, for the entries that now hide a row of that table."""
        if not self.length(HISTORY) or table not in REMOVABLE:
            return NO_IDS
        slot = self.state.tables[HISTORY].lineage, "in force", table, name
        revision, entries = self.cache.get(slot, (None, NO_IDS))
        if revision != self._revision():
            undone = [change.number for change in self.state.changes if change.undone]
            hides = np.isin(self.stored(HISTORY, "id"), undone) == self.stored(HISTORY, "is_new")
            is_own = self.stored(HISTORY, "table") == REMOVABLE.index(table)
            entries = np.sort(self.stored(HISTORY, name)[hides & is_own])
            entries = entries[np.diff(entries, prepend=-1) != 0]
            self.cache[slot] = self._revision(), entries
        return entries

    def _revision(self) -> tuple[Any, ...]:
        """Changes whenever a row that was already stored is hidden or shown."""
        return self.length(HISTORY), *(change.undone for change in self.state.changes)

    def _index(self, table: str, code: int | None) -> _Index:
        slot = self.state.tables[table].lineage, "index", code, self.shows_removed
        index = self.cache.get(slot)
        if index is None or index.revision != self._revision():
            index = _Index(NO_IDS, NO_IDS, covered=0, revision=self._revision())
        start, length = index.covered, self.length(table)
        if start < length:
            if code is None:
                rows = np.arange(start, length)
            else:
                rows = start + np.flatnonzero(self.stored(table, "code")[start:] == code)
            if len(self.hidden(table)):
                rows = np.setdiff1d(rows, self.hidden(table), assume_unique=True)
            index = index.extended(self.stored(table, "id")[rows], rows, covered=length)
            self.cache[slot] = index
        return index

    def _is_current(self, record: Table, latest: Table | None) -> bool:
        return record == latest

    def _open(self, entry: SegmentEntry, name: str) -> Chunked:
        return entry.open(self.root).chunked(name)

    def _gather(self, record: Table, name: str, rows: Ids | range) -> NDArray[Any]:
        layout = record.columns[name]
        result = np.empty((len(rows), *layout.shape), layout.dtype)
        order = None if isinstance(rows, range) else np.argsort(rows, kind="stable")
        wanted: Any = rows if order is None else np.asarray(rows)[order]
        low = start = 0
        for entry in record.segments:
            stop = start + entry.lengths[name]
            if low < len(wanted) and wanted[low] < stop:
                array = self._open(entry, name)
            while low < len(wanted) and wanted[low] < stop:
                number = int(wanted[low] - start) // array.chunk_rows
                chunk = array.read_chunk(number)
                first = start + number * array.chunk_rows
                high = bisect_left(wanted, first + len(chunk), low)
                if order is None:
                    result[low:high] = chunk[wanted[low] - first :][: high - low]
                else:
                    result[order[low:high]] = chunk[wanted[low:high] - first]
                low = high
            start = stop
        return result
