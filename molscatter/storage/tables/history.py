"""The history table, which says what each removal or replacement hid. No row is ever erased."""

import numpy as np

from molscatter.density import DENSITY
from molscatter.errors import MolscatterError
from molscatter.molecules.property_name import PropertyName
from molscatter.storage.engine.snapshot import Ids, Snapshot
from molscatter.storage.engine.state import (
    DENSITIES,
    FORCES,
    HISTORY,
    MOLECULES,
    REMOVABLE,
    VALUES,
    Change,
    State,
    now,
)
from molscatter.storage.engine.transaction import Transaction
from molscatter.storage.records import Arrays, ChangedRecord

PROPERTY_TABLES = (VALUES, FORCES, DENSITIES)


def new_change(state: State, reason: str = "") -> Change:
    """Its description is filled in when it is known."""
    change = Change(number=len(state.changes) + 1, time=now(), description="", reason=reason)
    state.changes.append(change)
    return change


def note_rows(
    draft: Transaction, change: Change, table: str, rows: Ids, *, is_new: bool = False
) -> None:
    """Hide those rows while the change stands; or, if they are new with it, once it is undone."""
    columns: Arrays = {
        "id": np.full(len(rows), change.number, np.int64),
        "table": np.full(len(rows), REMOVABLE.index(table), np.int8),
        "row": np.asarray(rows, np.int64),
        "molecule": draft.stored(table, "id")[rows],
        "is_new": np.full(len(rows), is_new),
    }
    draft.append(HISTORY, columns)


def standing_rows(snapshot: Snapshot, table: str, codes: list[int]) -> Ids:
    """The rows with those codes that are not withdrawn, those of removed molecules included."""
    rows = np.flatnonzero(np.isin(snapshot.stored(table, "code"), codes))
    return np.setdiff1d(rows, snapshot.withdrawn(table), assume_unique=True)


def recount(draft: Transaction) -> None:
    """Bring the state's counts up to date with what is hidden."""
    state = draft.state

    def counts(table: str, codes: int) -> list[int]:
        return np.bincount(draft.column(table, "code"), minlength=codes).tolist()

    for column, count in zip(state.columns, counts(VALUES, len(state.columns)), strict=True):
        column.count = count
    totals = counts(FORCES, len(state.force_columns))
    for forces, count in zip(state.force_columns, totals, strict=True):
        forces.count = count
    for source, count in zip(state.sources, counts(DENSITIES, len(state.sources)), strict=True):
        source.densities = count


def find_change(state: State, number: int) -> Change:
    if not 1 <= number <= len(state.changes):
        raise MolscatterError(f"there is no change {number}; `molscatter history` lists them")
    return state.changes[number - 1]


def undo(draft: Transaction, number: int) -> Change:
    change = find_change(draft.state, number)
    if change.undone:
        raise MolscatterError(f"change {number} was already undone at {change.undone}")
    change.undone = now()
    clash = _first_clash(draft)
    if clash:
        raise MolscatterError(
            f"change {number} cannot be undone, because {clash} has been stored anew since; "
            "first undo the later change, or remove the newer values"
        )
    recount(draft)
    return change


def changed_records(snapshot: Snapshot, number: int) -> list[ChangedRecord]:
    """`snapshot` must show removed molecules."""
    is_own = snapshot.stored(HISTORY, "id") == find_change(snapshot.state, number).number
    is_new = snapshot.stored(HISTORY, "is_new").astype(bool)
    records = []
    for place, table in enumerate(REMOVABLE):
        chosen = is_own & (snapshot.stored(HISTORY, "table") == place)
        rows = snapshot.stored(HISTORY, "row")
        successors = _entries(snapshot, table, rows[chosen & is_new])
        entries = _entries(snapshot, table, rows[chosen & ~is_new])
        places = snapshot.require(MOLECULES, [id_ for id_, _ in entries])
        names = snapshot.take(MOLECULES, "name", places).tolist()
        for ((id_, what), old), name in zip(entries.items(), names, strict=True):
            records.append(ChangedRecord(id_, name, what, old=old, new=successors.get((id_, what))))
    return records


def column_name(state: State, table: str, code: int) -> str:
    """What users call the rows with that code."""
    if table == VALUES:
        return state.columns[code].qualified
    if table == FORCES:
        entry = state.force_columns[code]
        return str(PropertyName(entry.column, state.sources[entry.source].name))
    return str(PropertyName(DENSITY if table == DENSITIES else "failure", state.sources[code].name))


def _entries(snapshot: Snapshot, table: str, rows: Ids) -> dict[tuple[int, str], float | None]:
    """By molecule id and column name, the number in each row, if it holds one."""
    ids = snapshot.stored(table, "id")[rows].tolist()
    if table == MOLECULES:
        return {(id_, "molecule"): None for id_ in ids}
    codes = snapshot.stored(table, "code")[rows].tolist()
    names = [column_name(snapshot.state, table, code) for code in codes]
    values = snapshot.take(table, "value", rows).tolist() if table == VALUES else [None] * len(ids)
    return dict(zip(zip(ids, names, strict=True), values, strict=True))


def _first_clash(snapshot: Snapshot) -> str:
    """A column that has two values for a molecule, or values in two units."""
    for table in PROPERTY_TABLES:
        seen = set()
        for code in np.unique(snapshot.stored(table, "code")).tolist():
            ids = snapshot.stored(table, "id")[standing_rows(snapshot, table, [code])]
            name = column_name(snapshot.state, table, code)
            if len(ids) and (name in seen or len(np.unique(ids)) < len(ids)):
                return name
            if len(ids):
                seen.add(name)
    return ""
