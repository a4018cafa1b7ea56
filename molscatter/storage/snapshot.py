"""Reading the tables of one committed state.

A table only grows, and compaction keeps the order of its rows. So a row number never changes
its meaning: what was read once stays true, and a reader whose segment was merged away finds the
same rows in its successor. Readers therefore need no lock.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.errors import MolscatterError
from molscatter.storage.manifest import Record, open_segment, read_manifest
from molscatter.storage.segment import DamageError

Ids = NDArray[np.int64]
ABSENT = -1


@dataclass(frozen=True)
class _Index:
    ids: Ids
    """Sorted."""
    rows: Ids
    covered: int
    """How many of the table's rows it knows of."""

    def extended(self, ids: Ids, rows: Ids, covered: int) -> "_Index":
        order = np.argsort(ids)
        ids, rows = ids[order], rows[order]
        if len(self.ids):
            places = np.searchsorted(self.ids, ids)
            ids, rows = np.insert(self.ids, places, ids), np.insert(self.rows, places, rows)
        return _Index(ids, rows, covered)


_NO_INDEX = _Index(np.empty(0, np.int64), np.empty(0, np.int64), 0)


class Snapshot:
    def __init__(self, root: Path, cache: dict[tuple[str, str], Any]) -> None:
        self.root, self.cache, self.state = root, cache, read_manifest(root)

    def length(self, table: str, column: str = "id") -> int:
        segments = self.state["tables"].get(table, {}).get("segments", [])
        return sum(entry["lengths"][column] for entry in segments)

    def column(self, table: str, name: str) -> NDArray[Any]:
        """A whole column, read-only. It stays in memory, so wide ones are read with `take`."""
        if not (length := self.length(table, name)):
            return np.empty(0, np.int64)
        slot = self.state["tables"][table]["lineage"], name
        known = self.cache.get(slot, ())
        if len(known) < length:
            fresh = self.take(table, name, range(len(known), length))
            known = np.concatenate([known, fresh]) if len(known) else fresh
            known.flags.writeable = False
            self.cache[slot] = known
        return known[:length]

    def find(self, table: str, ids: ArrayLike, code: int | None = None) -> Ids:
        """The row of each id (with that code, in a table that has codes), or ABSENT."""
        ids, index = np.asarray(ids, np.int64), _NO_INDEX
        if (length := self.length(table)) and len(ids):
            slot = self.state["tables"][table]["lineage"], f"index {code}"
            index = self.cache.get(slot, index)
            if (start := index.covered) < length:
                if code is None:
                    rows = np.arange(start, length)
                else:
                    rows = start + np.flatnonzero(self.column(table, "code")[start:] == code)
                index = index.extended(self.column(table, "id")[rows], rows, length)
                self.cache[slot] = index
        if not len(index.ids):
            return np.full(len(ids), ABSENT)
        places = np.minimum(np.searchsorted(index.ids, ids), len(index.ids) - 1)
        rows = index.rows[places]
        return np.where((index.ids[places] == ids) & (rows < length), rows, ABSENT)

    def take(self, table: str, name: str, rows: Ids | range) -> NDArray[Any]:
        """Those rows of a column, in that order. Only the chunks that hold them are read."""
        if table not in self.state["tables"]:
            return np.empty(0)
        record = self.state["tables"][table]
        while True:
            try:
                return self._gather(record, name, rows)
            except DamageError:
                latest = read_manifest(self.root)["tables"].get(table)
                if self._is_current(record, latest):
                    raise
                if not latest or latest["lineage"] != record["lineage"]:
                    raise MolscatterError(
                        f"{self.root}: {table} was rebuilt while it was being read; start again"
                    ) from None
                record = latest

    def _is_current(self, record: Record, latest: Record | None) -> bool:
        return record == latest

    def _gather(self, record: Record, name: str, rows: Ids | range) -> NDArray[Any]:
        layout = record["columns"][name]
        result = np.empty((len(rows), *layout["shape"]), layout["dtype"])
        order = None if isinstance(rows, range) else np.argsort(rows, kind="stable")
        wanted: Any = rows if order is None else np.asarray(rows)[order]
        low = start = 0
        for entry in record["segments"]:
            stop = start + entry["lengths"][name]
            if low < len(wanted) and wanted[low] < stop:
                array = open_segment(self.root, entry).array(name)
            while low < len(wanted) and wanted[low] < stop:
                number = (wanted[low] - start) // array.chunks[0]
                chunk, first = np.asarray(array.blocks[number]), start + number * array.chunks[0]
                high = bisect_left(wanted, first + len(chunk), low)
                if order is None:
                    result[low:high] = chunk[wanted[low] - first :][: high - low]
                else:
                    result[order[low:high]] = chunk[wanted[low:high] - first]
                low = high
            start = stop
        return result

    def take_atoms(self, table: str, name: str, rows: Ids) -> list[NDArray[Any]]:
        """For each of those rows, its stretch of a column that has an entry per atom."""
        if not len(rows):
            return []
        sizes = self.column(table, "size")
        counts = sizes[rows].astype(np.int64)
        ends = np.cumsum(counts)
        shifts = np.cumsum(sizes, dtype=np.int64)[rows] - ends
        flat = self.take(table, name, np.repeat(shifts, counts) + np.arange(ends[-1]))
        return [flat[end - count : end] for end, count in zip(ends, counts, strict=True)]

    def values(self, codes: Sequence[int], ids: ArrayLike) -> NDArray[np.float64]:
        """Each molecule's value of the first of those properties that has one, or NaN."""
        ids = np.asarray(ids, np.int64)
        rows = np.full(len(ids), ABSENT)
        for code in codes:
            rows[rows == ABSENT] = self.find("values", ids[rows == ABSENT], code)
        values = np.full(len(ids), np.nan)
        values[rows != ABSENT] = self.take("values", "value", rows[rows != ABSENT])
        return values

    def forces(self, source: int, ids: Ids) -> dict[int, NDArray[np.float64]]:
        rows = self.find("forces", ids, source)
        arrays = self.take_atoms("forces", "forces", rows[rows != ABSENT])
        return dict(zip(ids[rows != ABSENT].tolist(), arrays, strict=True))
