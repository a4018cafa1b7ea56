"""Reading the tables of one committed state.

A table only grows, and compaction keeps the order of its rows. So a row number never changes
its meaning: what was read once stays true, and a reader whose segment was merged away finds the
same rows in its successor. Readers therefore need no lock.
"""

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


def row_keys(ids: ArrayLike, codes: ArrayLike) -> Ids:
    """One 64-bit hash for a molecule and the code of a property or source."""
    return np.asarray(ids, np.int64) + np.asarray(codes, np.int64) * 0x61C8864680B583EB


@dataclass(frozen=True)
class _Index:
    keys: Ids
    """Sorted."""
    rows: Ids

    def extended(self, keys: Ids) -> "_Index":
        order = np.argsort(keys)
        if not len(self.keys):
            return _Index(keys[order], order)
        places = np.searchsorted(self.keys, keys[order])
        rows = np.insert(self.rows, places, order + len(self.rows))
        return _Index(np.insert(self.keys, places, keys[order]), rows)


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
            fresh = self.take(table, name, np.arange(len(known), length))
            known = np.concatenate([known, fresh]) if len(known) else fresh
            known.flags.writeable = False
            self.cache[slot] = known
        return known[:length]

    def find(self, table: str, ids: ArrayLike, codes: ArrayLike = 0) -> Ids:
        """The row of each id (and code, in a table that has them), or ABSENT."""
        keys = row_keys(ids, codes)
        if not (length := self.length(table)) or not len(keys):
            return np.full(len(keys), ABSENT)
        record = self.state["tables"][table]
        slot = record["lineage"], "sorted keys"
        index = self.cache.get(slot) or _Index(np.empty(0, np.int64), np.empty(0, np.int64))
        if (start := len(index.keys)) < length:
            stored = self.column(table, "code")[start:] if "code" in record["columns"] else 0
            fresh = row_keys(self.column(table, "id")[start:], stored)
            index = self.cache[slot] = index.extended(fresh)
        places = np.minimum(np.searchsorted(index.keys, keys), len(index.keys) - 1)
        rows = index.rows[places]
        return np.where((index.keys[places] == keys) & (rows < length), rows, ABSENT)

    def take(self, table: str, name: str, rows: Ids) -> NDArray[Any]:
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

    def _gather(self, record: Record, name: str, rows: Ids) -> NDArray[Any]:
        layout = record["columns"][name]
        result = np.empty((len(rows), *layout["shape"]), layout["dtype"])
        order = np.argsort(rows, kind="stable")
        wanted, start = rows[order], 0
        for entry in record["segments"]:
            stop = start + entry["lengths"][name]
            if np.ptp(np.searchsorted(wanted, [start, stop])):
                array = open_segment(self.root, entry).array(name)
                step = array.chunks[0]
                for first in range(start, stop, step):
                    low, high = np.searchsorted(wanted, [first, min(first + step, stop)])
                    if low < high:
                        chunk = np.asarray(array[first - start : first - start + step])
                        result[order[low:high]] = chunk[wanted[low:high] - first]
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
            rows[rows == ABSENT] = self.find("values", ids[rows == ABSENT], [code])
        values = np.full(len(ids), np.nan)
        values[rows != ABSENT] = self.take("values", "value", rows[rows != ABSENT])
        return values

    def forces(self, source: int, ids: Ids) -> dict[int, NDArray[np.float64]]:
        rows = self.find("forces", ids, [source])
        arrays = self.take_atoms("forces", "forces", rows[rows != ABSENT])
        return dict(zip(ids[rows != ABSENT].tolist(), arrays, strict=True))
