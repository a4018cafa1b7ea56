"""What a label method leaves in a store: labels, failures and free atoms."""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.molecules import quantity
from molscatter.molecules.quantity import ATOMIZATION_ENERGY, Quantity
from molscatter.settings import Settings
from molscatter.storage.engine.snapshot import ABSENT, NO_IDS, Ids, Snapshot
from molscatter.storage.engine.state import (
    DENSITIES,
    FAILURES,
    FORCES,
    MOLECULES,
    VALUES,
    WANTED,
    SourceEntry,
    State,
    now,
)
from molscatter.storage.engine.transaction import Transaction
from molscatter.storage.records import Arrays, Failure, Label, Provenance
from molscatter.storage.tables import offers, properties, sources
from molscatter.storage.tables.molecules import MoleculeStore
from molscatter.storage.tables.offers import Appender, Offer, text


class LabelStore(MoleculeStore):
    def add_labels(
        self, method: Provenance, labels: Sequence[Label], quantities: Mapping[str, Quantity] = {}
    ) -> None:
        """A value that the method already has is kept; forces and densities may come later."""
        if not labels:
            return
        ids = [label.id for label in labels]
        forces = [{} if own.forces is None else {quantity.FORCES: own.forces} for own in labels]
        with self.transaction() as draft:
            require_known(draft, ids)
            state, source = draft.state, _open_method(draft, method)
            appender = Appender(draft)

            def append(offer: Offer, code: int) -> int:
                positions = offers.new_positions(draft, offer.table, offer.ids, code)
                return len(appender.add(offer, code, positions))

            counts = [
                append(offer, _open_column(state, source, offer.column, quantities))
                for offer in offers.value_offers(ids, [label.values for label in labels])
            ]
            for pushed in offers.force_offers(ids, forces):
                append(pushed, properties.open_force_column(state, source, pushed.column))
            for densities in offers.density_offers(ids, [label.density for label in labels]):
                append(densities, source)
            appender.write()
            sources.credit(state.sources[source].versions, method.versions, max(counts, default=0))

    def labelled(self, method: Settings | None = None, forces: bool = False) -> Ids:
        """The molecules that have a value by that method, or else any atomization energy.

        With `forces`, those that have forces by that method, or else from any source.
        """
        snapshot = self.snapshot()
        source = _find_method(snapshot, method) if method else None
        return _with_forces(snapshot, source) if forces else _labelled(snapshot, source)

    def source_of(self, method: Settings) -> int:
        """Its place in `sources`, or ABSENT."""
        return _find_method(self.snapshot(), method)

    def label_name(self, method: Settings, column: str = ATOMIZATION_ENERGY) -> str:
        """The spelling of that method's property, such as `atomization_energy@pbe0/def2-svp`."""
        snapshot = self.snapshot()
        code = properties.find_column(snapshot.state, _find_method(snapshot, method), column)
        if code is None:
            raise MolscatterError(
                f"no molecule has {column} by this method; run `molscatter label`"
            )
        return snapshot.state.columns[code].qualified

    def add_failures(self, method: Provenance, failures: Sequence[Failure]) -> None:
        """Record why the method gave nothing for those molecules."""
        if not failures:
            return
        with self.transaction() as draft:
            ids = np.array([failure.id for failure in failures], np.int64)
            require_known(draft, ids)
            rows = draft.length(FAILURES) + np.arange(len(ids))
            columns: Arrays = {
                "id": ids,
                "code": np.full(len(ids), _open_method(draft, method), np.int32),
                "cause": text(failure.cause for failure in failures),
                "log": text(failure.log for failure in failures),
            }
            draft.append(FAILURES, columns)
            # In a table of its own, because a table never gains a column.
            parts = text(",".join(failure.wanted) for failure in failures)
            draft.append(WANTED, {"id": rows[parts != ""], "parts": parts[parts != ""]})

    def failures(self, method: Settings | None = None, logs: bool = True) -> list[Failure]:
        """Each molecule's latest failure by each method, unless all that it wanted came since."""
        snapshot = self.snapshot()
        codes = np.unique(snapshot.column(FAILURES, "code")).tolist()
        return [
            failure
            for source in codes
            if method is None or source == _find_method(snapshot, method)
            for failure in _open_failures(snapshot, source, logs=logs)
        ]

    def atom_references(self, method: Settings) -> dict[str, Any]:
        """What `add_atom_references` stored for the method."""
        snapshot = self.snapshot()
        source = _find_method(snapshot, method)
        return {} if source == ABSENT else deepcopy(snapshot.state.sources[source].atoms)

    def add_atom_references(self, method: Provenance, atoms: Mapping[str, Any]) -> dict[str, Any]:
        """Store free atoms' fields by symbol. A field's first value stays; use those returned."""
        with self.transaction() as draft:
            source = _open_method(draft, method)
            stored = draft.state.sources[source].atoms
            for symbol, fields in json.loads(json.dumps(dict(atoms))).items():
                stored[symbol] = fields | stored.get(symbol, {})
            return stored


def require_known(snapshot: Snapshot, ids: Sequence[int] | Ids) -> None:
    """Refuse unknown molecules, but not those that were removed while they were computed."""
    snapshot.require(MOLECULES, np.setdiff1d(ids, snapshot.removed_ids()))


def _find_method(snapshot: Snapshot, method: Settings) -> int:
    source = sources.find_source(snapshot.state, method.key, is_computed=True)
    return ABSENT if source is None else source


def _open_method(draft: Transaction, method: Provenance) -> int:
    source = _find_method(draft, method.settings)
    if source != ABSENT:
        return source
    entry = SourceEntry(
        name=method.name,
        key=method.settings.key,
        time=now(),
        is_computed=True,
        settings=method.settings.describe(),
    )
    return sources.new_source(draft.state, entry)


def _open_column(state: State, source: int, column: str, quantities: Mapping[str, Quantity]) -> int:
    code = properties.find_column(state, source, column)
    if code is None:
        return properties.new_column(state, source, column, quantities.get(column, Quantity()))
    entry = state.columns[code]
    offered = quantities.get(column, entry.quantity)
    if offered.unit != entry.quantity.unit:
        raise MolscatterError(
            f"{entry.qualified} is stored in {properties.unit_in_words(entry.quantity.unit)}, "
            f"and the method now gives it in {properties.unit_in_words(offered.unit)}"
        )
    entry.quantity = properties.combined(entry.quantity, offered)
    return code


def _labelled(snapshot: Snapshot, source: int | None) -> Ids:
    columns = list(enumerate(snapshot.state.columns))
    if source is None:
        return _ids_with(
            snapshot, VALUES, [c for c, e in columns if e.column == ATOMIZATION_ENERGY]
        )
    ids = _ids_with(snapshot, VALUES, [code for code, e in columns if e.source == source])
    # A label of which an energy was removed is computed again.
    withdrawn = snapshot.withdrawn(VALUES)
    for code, entry in columns:
        if len(withdrawn) and entry.source == source and entry.quantity.is_energy:
            own = withdrawn[snapshot.stored(VALUES, "code")[withdrawn] == code]
            lost = snapshot.stored(VALUES, "id")[own]
            ids = np.setdiff1d(ids, lost[snapshot.find(VALUES, lost, code) == ABSENT])
    return ids


def _with_forces(snapshot: Snapshot, source: int | None) -> Ids:
    columns = enumerate(snapshot.state.force_columns)
    return _ids_with(snapshot, FORCES, [c for c, e in columns if source in (None, e.source)])


def _ids_with(snapshot: Snapshot, table: str, codes: list[int]) -> Ids:
    if not codes:
        return NO_IDS
    ids = snapshot.column(table, "id")[np.isin(snapshot.column(table, "code"), codes)]
    if len(codes) == 1:
        return ids
    ids = np.sort(ids)  # np.unique is many times slower on a million hashes
    return ids[np.diff(ids, prepend=-1) != 0]


def _open_failures(snapshot: Snapshot, source: int, *, logs: bool) -> list[Failure]:
    rows = snapshot.rows(FAILURES)
    rows = rows[snapshot.stored(FAILURES, "code")[rows] == source]
    latest = dict(zip(snapshot.stored(FAILURES, "id")[rows].tolist(), rows.tolist(), strict=True))
    noted = snapshot.column(WANTED, "id").tolist()
    parts = dict(zip(noted, snapshot.column(WANTED, "parts").tolist(), strict=True))
    wanted = {id_: tuple(parts[row].split(",")) for id_, row in latest.items() if row in parts}
    done = {
        "energy": _labelled(snapshot, source),
        "forces": _with_forces(snapshot, source),
        "density": snapshot.ids_with(DENSITIES, source),
    }
    failed = np.array(list(latest))
    lacks = {part: set(failed[~np.isin(failed, ids)].tolist()) for part, ids in done.items()}
    ids = [i for i in latest if any(i in lacks[part] for part in ("energy", *wanted.get(i, ())))]
    rows = np.array([latest[id_] for id_ in ids], np.int64)
    causes = snapshot.take(FAILURES, "cause", rows).tolist()
    texts = snapshot.take(FAILURES, "log", rows).tolist() if logs else [""] * len(rows)
    name = snapshot.state.sources[source].name
    return [
        Failure(id_, cause=cause, log=log, method=name, wanted=wanted.get(id_, ()))
        for id_, cause, log in zip(ids, causes, texts, strict=True)
    ]
