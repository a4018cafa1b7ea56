"""Reading what is left of a store that has damaged segments."""

import secrets
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from molscatter.output.progress import counted
from molscatter.storage.engine.segment import Arrays, Chunked, DamageError
from molscatter.storage.engine.snapshot import NO_IDS, Ids, Snapshot
from molscatter.storage.engine.state import (
    DENSITIES,
    FAILURES,
    FORCES,
    HISTORY,
    MOLECULES,
    VALUES,
    SegmentEntry,
    State,
)

DISPENSABLE = {"name", "smiles", "geometry", "graph", "cause", "log"}
"""Columns without which a row is still worth having."""


class Salvage(Snapshot):
    """Damaged columns read as blanks, and the rows that cannot do without them are hidden.

    The rows keep their numbers, which the history refers to.

    Attributes:
        losses: In words, what is missing.
    """

    def __init__(self, root: Path, state: State, damaged: Collection[str]) -> None:
        super().__init__(root, state.copy(), cache={})
        self.losses: list[str] = []
        self._substitutes: dict[str, Arrays] = {}
        self._lost: dict[str, Ids] = {}
        for name, (owner, entry) in self.state.segments().items():
            if name not in damaged:
                continue
            if entry.lengths:
                if owner in self.state.tables:
                    self._substitute(owner, entry)
            else:
                self.state.drop(owner)
                kind = "run" if owner in state.runs else "table"
                self.losses.append(f"the {kind} {owner} ({name})")

    def add_missing_molecules(self) -> None:
        """List lost molecules that still have data: without geometries, and by id if need be."""
        sizes: dict[int, int] = {}
        for table in (VALUES, FAILURES, *self.state.features):
            sizes |= dict.fromkeys(self._orphans(table).tolist(), 0)
        for table in (FORCES, DENSITIES):
            is_orphan = np.isin(self.column(table, "id"), self._orphans(table))
            ids, counts = (self.column(table, name)[is_orphan].tolist() for name in ("id", "size"))
            sizes.update(zip(ids, counts, strict=True))
        if not sizes or MOLECULES not in self.state.tables:
            return
        record = self.state.tables[MOLECULES]
        atoms = sum(sizes.values())
        columns = {
            name: np.zeros(len(sizes), layout.dtype) for name, layout in record.columns.items()
        }
        columns["id"][:] = list(sizes)
        known = self.stored(MOLECULES, "id").tolist()
        names = dict(zip(known, self.stored(MOLECULES, "name").tolist(), strict=True))
        columns["name"][:] = [names.get(id_, str(id_)) for id_ in sizes]
        columns["size"][:] = list(sizes.values())
        columns["geometry"][:] = "lost"
        columns["numbers"] = np.zeros(atoms, np.uint8)
        columns["positions"] = np.full((atoms, 3), np.nan)
        entry = SegmentEntry.of_rows(secrets.token_hex(8), "", columns)
        record.segments.append(entry)
        self._substitutes[entry.name] = columns

    def hidden(self, table: str) -> Ids:
        return np.union1d(super().hidden(table), self._lost.get(table, NO_IDS))

    def _orphans(self, table: str) -> Ids:
        return np.setdiff1d(self.column(table, "id"), self.column(MOLECULES, "id"))

    def _substitute(self, table: str, entry: SegmentEntry) -> None:
        record, segment = self.state.tables[table], entry.open(self.root)
        columns: dict[str, NDArray[Any]] = {}
        unreadable = []
        for name, layout in record.columns.items():
            try:
                columns[name] = segment.read(name)
            except DamageError:
                columns[name] = np.zeros((entry.lengths[name], *layout.shape), layout.dtype)
                unreadable.append(name)
        count = entry.lengths["id"]
        if DISPENSABLE.issuperset(unreadable):
            what = f"the {' and '.join(unreadable)} of {counted(count, 'row')}"
        else:
            what = counted(count, "row")
            before = record.segments[: record.segments.index(entry)]
            rows = sum(earlier.lengths["id"] for earlier in before) + np.arange(count)
            self._lost[table] = np.append(self._lost.get(table, NO_IDS), rows)
        if "name" in unreadable:
            columns["name"][:] = columns["id"].astype(str)
        if "size" in unreadable:  # the atoms of later segments must stay in their places
            columns["size"][0] = max(entry.lengths.values())
        effect = ""
        if table == HISTORY:
            columns["table"][:] = -1
            effect = ", so that removed records may be back"
        self._substitutes[entry.name] = columns
        self.losses.append(f"{what} of the table {table} ({entry.name}){effect}")

    def _open(self, entry: SegmentEntry, name: str) -> Chunked:
        if entry.name not in self._substitutes:
            return super()._open(entry, name)
        column = self._substitutes[entry.name][name]
        return Chunked(len(column), lambda _: column)
