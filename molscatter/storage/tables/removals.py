"""Removing molecules and values from a store, and taking it back."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from molscatter.density import DENSITY
from molscatter.errors import MolscatterError, unknown
from molscatter.molecules.property_name import EVERY_SOURCE, PropertyName
from molscatter.output.progress import counted
from molscatter.storage.engine.snapshot import Ids, Snapshot
from molscatter.storage.engine.state import (
    DENSITIES,
    FAILURES,
    FORCES,
    MOLECULES,
    VALUES,
    Change,
    State,
)
from molscatter.storage.engine.transaction import Transaction
from molscatter.storage.records import ChangedRecord, Removed
from molscatter.storage.tables import history, properties
from molscatter.storage.tables.molecules import MoleculeStore

type Codes = dict[str, list[int]]
"""By table."""
NAMED = 3  # molecules in a change's description


class RemovalStore(MoleculeStore):
    def remove_molecules(self, ids: ArrayLike, *, reason: str = "") -> Removed:
        """Hide molecules, with all that is stored for them, from everything that reads the store.

        Adding them again does not bring them back; `undo` does.

        Args:
            ids: Of molecules that are present.
            reason: Kept in the history.
        """
        with self.transaction() as draft:
            rows = np.unique(draft.require(MOLECULES, ids))
            if not len(rows):
                raise MolscatterError("name the molecules to remove")
            change = history.new_change(draft.state, reason)
            change.description = f"removed {_molecules_in_words(draft, rows)}"
            history.note_rows(draft, change, MOLECULES, rows)
            history.recount(draft)
        return Removed(replace(change), molecules=len(rows), values=0)

    def remove_values(
        self,
        *,
        name: str | None = None,
        source: str | None = None,
        ids: ArrayLike | None = None,
        with_molecules: bool = False,
        reason: str = "",
    ) -> Removed:
        """Hide values. Adding the same ones again does not bring them back; others are accepted.

        Args:
            name: A property, a force column or `electron_density`. By default, all of them.
            source: The source whose values go. One of `name` and `source` is needed.
            ids: The molecules whose values go. By default, all.
            with_molecules: Also remove the molecules that this leaves without any value.
            reason: Kept in the history.
        """
        if name is None and source is None:
            raise MolscatterError("name a property or a source to remove")
        with self.transaction() as draft:
            if name is None:
                subject = f"the source {source}"
                codes = _codes_of_source(draft.state, self.source(source or "").code)
            else:
                subject = str(PropertyName(name, source or ""))
                codes = _codes_of_property(draft.state, subject)
            rows = {table: history.standing_rows(draft, table, own) for table, own in codes.items()}
            if ids is not None:
                subject += f", for {_molecules_in_words(draft, draft.require(MOLECULES, ids))}"
                for table, own in rows.items():
                    rows[table] = own[np.isin(draft.stored(table, "id")[own], ids)]
            if not any(map(len, rows.values())):
                raise MolscatterError(f"there is no value of {subject}")
            change = history.new_change(draft.state, reason)
            for table, own in rows.items():
                history.note_rows(draft, change, table, own)
            values = sum(len(own) for table, own in rows.items() if table != FAILURES)
            change.description = f"removed {counted(values, 'value')} of {subject}"
            bare = _left_bare(draft, rows) if with_molecules else np.empty(0, np.int64)
            if len(bare):
                change.description += f", and {_molecules_in_words(draft, bare)}"
                history.note_rows(draft, change, MOLECULES, bare)
            history.recount(draft)
        return Removed(replace(change), molecules=len(bare), values=values)

    def changes(self) -> list[Change]:
        """Every removal and replacement, oldest first."""
        return [replace(change) for change in self.snapshot().state.changes]

    def changed_records(self, number: int) -> list[ChangedRecord]:
        """What the change with that number removed or replaced."""
        return history.changed_records(self.including_removed().snapshot(), number)

    def undo(self, number: int) -> Change:
        """Take back the change with that number. It stays in the history."""
        with self.transaction() as draft:
            return history.undo(draft, number)


def _codes_of_source(state: State, source: int) -> Codes:
    return {
        VALUES: [code for code, entry in enumerate(state.columns) if entry.source == source],
        FORCES: [code for code, entry in enumerate(state.force_columns) if entry.source == source],
        DENSITIES: [source],
        FAILURES: [source],
    }


def _codes_of_property(state: State, name: str) -> Codes:
    wanted = PropertyName.parse(name)
    if wanted.column == DENSITY:
        table = DENSITIES
        by_source = {
            entry.name: code for code, entry in enumerate(state.sources) if entry.densities
        }
    else:
        table = FORCES
        by_source = {
            state.sources[entry.source].name: code
            for code, entry in enumerate(state.force_columns)
            if entry.count and entry.column == wanted.column
        }
    if not by_source:
        return {VALUES: list(properties.resolve(state, name).codes)}
    if not wanted.source and len(by_source) > 1:
        raise MolscatterError(
            f"{name!r} comes from several sources; give --source one of {', '.join(by_source)}"
        )
    sources: Iterable[str] = by_source if wanted.source in ("", EVERY_SOURCE) else wanted.sources
    missing = [source for source in sources if source not in by_source]
    if missing:
        raise unknown(f"source of {wanted.column}", missing[0], by_source)
    return {table: [by_source[source] for source in sources]}


def _left_bare(draft: Transaction, withdrawn: dict[str, Ids]) -> Ids:
    """The rows of the molecules that those rows belonged to, and that now have no value."""
    touched = np.concatenate([draft.stored(t, "id")[rows] for t, rows in withdrawn.items()])
    valued = np.concatenate([draft.column(table, "id") for table in history.PROPERTY_TABLES])
    ids = np.setdiff1d(touched, np.concatenate([valued, draft.removed_ids()]))
    return np.sort(draft.require(MOLECULES, ids))


def _molecules_in_words(snapshot: Snapshot, rows: Ids) -> str:
    names = snapshot.take(MOLECULES, "name", rows[:NAMED]).tolist()
    ids = snapshot.take(MOLECULES, "id", rows[:NAMED]).tolist()
    listed = ", ".join(name or str(id_) for name, id_ in zip(names, ids, strict=True))
    return f"{counted(len(rows), 'molecule')} ({listed}{', ...' if len(rows) > NAMED else ''})"
