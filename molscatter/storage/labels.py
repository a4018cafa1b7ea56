"""What DFT leaves in a store: labels, failures and free atoms."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.molecules.quantity import Quantity
from molscatter.settings import Settings
from molscatter.storage import ingest, properties
from molscatter.storage.molecules import MoleculeStore, rows_of
from molscatter.storage.records import (
    Failure,
    Label,
    Provenance,
)
from molscatter.storage.segment import Arrays
from molscatter.storage.snapshot import ABSENT, Ids, Snapshot
from molscatter.storage.transaction import Transaction, now

LABEL = "atomization_energy"


class LabelStore(MoleculeStore):
    def add_labels(
        self, method: Provenance, labels: Sequence[Label], quantities: Mapping[str, Quantity] = {}
    ) -> None:
        """A value that the method already has is kept; forces and densities may come later."""
        if labels:
            with self.transaction() as draft:
                rows_of(draft, "molecules", [label.id for label in labels])
                source = _open_method(draft, method)
                ingest.append_values(draft, source, labels, quantities, novel=False)
                ingest.append_atomwise(draft, source, labels)
                own = [p["count"] for p in draft.state["properties"] if p["source"] == source]
                record = draft.state["sources"][source]
                credited = sum(spell["molecules"] for spell in record.get("versions", []))
                ingest.credit(record, method.versions, max(own, default=0) - credited)

    def labelled(self, method: Settings | None = None, forces: bool = False) -> Ids:
        """The molecules with an atomization energy (or forces) by that method, or by any source."""
        snapshot = self.snapshot()
        source = _find_method(snapshot, method) if method else None
        if forces:
            ids, codes = snapshot.column("forces", "id"), snapshot.column("forces", "code")
            own = properties.find_force_column(snapshot.state, source or 0, "forces")
            return np.unique(ids if source is None else ids[codes == own])
        return _labelled(snapshot, source)

    def source_of(self, method: Settings) -> int:
        """Its place in `sources`, or ABSENT."""
        return _find_method(self.snapshot(), method)

    def label_name(self, method: Settings, column: str = LABEL) -> str:
        """The spelling of that method's property, such as `atomization_energy@pbe0/def2-svp`."""
        snapshot = self.snapshot()
        source = _find_method(snapshot, method)
        for entry in snapshot.state["properties"]:
            if (entry["source"], entry["column"]) == (source, column):
                return entry["qualified"]
        raise MolscatterError(f"no molecule has {column} by this method; run `molscatter label`")

    def add_failures(self, method: Provenance, failures: Sequence[Failure]) -> None:
        if failures:
            with self.transaction() as draft:
                columns: Arrays = {
                    "id": np.array([failure.id for failure in failures], np.int64),
                    "code": np.full(len(failures), _open_method(draft, method), np.int32),
                    "cause": ingest.text(failure.cause for failure in failures),
                    "log": ingest.text(failure.log for failure in failures),
                }
                rows_of(draft, "molecules", columns["id"])
                draft.append("failures", columns)
                wanted = ingest.text(",".join(failure.wanted) for failure in failures)
                rows = np.arange(draft.length("failures"))[-len(failures) :]
                draft.append("wanted", {"id": rows, "parts": wanted})

    def failures(self, method: Settings | None = None, logs: bool = True) -> list[Failure]:
        """Each molecule's latest failure by each method, unless that method has labelled it."""
        snapshot = self.snapshot()
        ids, codes = (snapshot.column("failures", name) for name in ("id", "code"))
        found = []
        for source in [_find_method(snapshot, method)] if method else np.unique(codes).tolist():
            rows = np.flatnonzero(codes == source)
            latest = dict(zip(ids[rows].tolist(), rows.tolist(), strict=True))
            noted = (snapshot.column("wanted", name).tolist() for name in ("id", "parts"))
            parts = {row: tuple(p.split(",")) for row, p in zip(*noted, strict=True) if p}
            own = properties.find_force_column(snapshot.state, source, "forces")
            has = {"energy": set(_labelled(snapshot, source).tolist())}
            for part, table, code in (("forces", "forces", own), ("density", "densities", source)):
                has[part] = set(
                    snapshot.column(table, "id")[snapshot.column(table, "code") == code]
                )
            latest = {
                id_: row
                for id_, row in latest.items()
                if not all(id_ in has[part] for part in ("energy", *parts.get(row, ())))
            }
            rows = np.array([*latest.values()], np.int64)
            causes = snapshot.take("failures", "cause", rows)
            texts = snapshot.take("failures", "log", rows) if logs else [""] * len(rows)
            name = snapshot.state["sources"][source]["name"]
            for id_, cause, log in zip(latest, causes, texts, strict=True):
                found.append(Failure(id_, cause, log, name, parts.get(latest[id_], ())))
        return found

    def atom_references(self, method: Settings) -> dict[str, Any]:
        """What `add_atom_references` stored for the method."""
        snapshot = self.snapshot()
        source = _find_method(snapshot, method)
        return {} if source == ABSENT else snapshot.state["sources"][source]["atoms"]

    def add_atom_references(self, method: Provenance, atoms: Mapping[str, Any]) -> dict[str, Any]:
        """Store free atoms' fields by symbol. A field's first value stays; use those returned."""
        with self.transaction() as draft:
            source = draft.state["sources"][_open_method(draft, method)]
            for symbol, fields in json.loads(json.dumps(dict(atoms))).items():
                source["atoms"][symbol] = fields | source["atoms"].get(symbol, {})
            return source["atoms"]


def _find_method(snapshot: Snapshot, method: Settings) -> int:
    source = properties.find_source(snapshot.state, kind="dft", key=method.key)
    return ABSENT if source is None else source


def _open_method(draft: Transaction, method: Provenance) -> int:
    if (source := _find_method(draft, method.settings)) != ABSENT:
        return source
    fields = {"key": method.settings.key, "settings": method.settings.describe(), "atoms": {}}
    return properties.new_source(draft.state, method.name, kind="dft", time=now(), **fields)


def _labelled(snapshot: Snapshot, source: int | None) -> Ids:
    codes = [
        code
        for code, entry in enumerate(snapshot.state["properties"])
        if (entry["column"] == LABEL if source is None else entry["source"] == source)
    ]
    if not codes:
        return np.empty(0, np.int64)
    ids = snapshot.column("values", "id")[np.isin(snapshot.column("values", "code"), codes)]
    if len(codes) == 1:
        return ids
    ids = np.sort(ids)  # np.unique is many times slower on a million hashes
    return ids[np.diff(ids, prepend=-1) != 0]
