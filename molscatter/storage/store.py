"""Molecules, their properties, features and training runs, in one folder."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.errors import MolscatterError
from molscatter.molecule import Molecule
from molscatter.settings import Settings
from molscatter.storage import ingest, properties
from molscatter.storage.manifest import Record, open_segment
from molscatter.storage.records import (
    MODEL_FILE,
    Added,
    Failure,
    FeatureSet,
    Label,
    Property,
    Provenance,
    Run,
)
from molscatter.storage.segment import Arrays
from molscatter.storage.snapshot import ABSENT, Ids, Snapshot
from molscatter.storage.transaction import Transaction, now, transaction

LABEL = "atomization_energy"
FEATURES = "features-"


class Store:
    """Every call sees the latest committed state, and every write is whole or absent.

    The folder appears with the first write. Threads and processes may share it.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self._cache: dict[tuple[str, str], Any] = {}
        self._frozen: Snapshot | None = None
        self.snapshot()  # refuses what is not a store, or a newer one

    @classmethod
    def existing(cls, path: str | Path) -> "Store":
        """For readers, to whom a mistyped path must not look like an empty store."""
        store = cls(path)
        return store if store.path.exists() else store.require_molecules()

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Store, (self.path.absolute(),)

    def __len__(self) -> int:
        return self.snapshot().length("molecules")

    def __bool__(self) -> bool:
        return True

    def snapshot(self) -> Snapshot:
        return self._frozen or Snapshot(self.path, self._cache)

    def transaction(self) -> AbstractContextManager[Transaction]:
        return transaction(self.path, self._cache)

    def frozen(self) -> "Store":
        """A view whose reads all see the present state, whatever is written later."""
        view = Store(self.path.absolute())
        view._frozen = self._frozen or Snapshot(view.path, self._cache)
        return view

    def require_molecules(self) -> "Store":
        if not len(self):
            exists = self.path.exists()
            cause = f"the store {self.path} is empty" if exists else f"no store at {self.path}"
            raise MolscatterError(
                f"{cause}: it has no molecules; run `molscatter add` or `molscatter generate` first"
            )
        return self

    # Molecules

    def add(
        self,
        molecules: Iterable[Molecule],
        files: Sequence[Path] = (),
        source: str | None = None,
        units: Mapping[str, str] = {},
        graphs: Mapping[int, int] = {},
    ) -> Added:
        """Store what is new of a stream of molecules, with their properties and forces.

        The values belong to the named `source`; else to the source that already holds one of
        `files`; else to a new one named after the first file. `units` is by column. `graphs`, by
        id, spares computing graph keys. Both may be filled as the stream is read. If the stream
        raises, nothing is stored.
        """
        batches = ingest.batches(molecules)
        if (first := next(batches, None)) is None:
            return Added()
        with self.transaction() as draft:
            job = ingest.Import(draft, files, source, units)
            for batch in itertools.chain([first], batches):
                job.add(batch, graphs)
            return job.finish()

    def ids(self) -> Ids:
        """Of all molecules, in the order of their arrival."""
        return self.snapshot().column("molecules", "id")

    def column(self, name: str, ids: ArrayLike | None = None) -> NDArray[Any]:
        """Each molecule's graph, size (atoms), charge, multiplicity, name, smiles or geometry."""
        snapshot = self.snapshot()
        if ids is None:
            return snapshot.column("molecules", name)
        return snapshot.take("molecules", name, _rows(snapshot, "molecules", ids))

    def elements(self) -> list[int]:
        """The atomic numbers that occur, in ascending order."""
        snapshot, step = self.snapshot(), 2**22
        atoms, found = range(snapshot.length("molecules", "numbers")), set()
        for start in atoms[::step]:
            numbers = snapshot.take("molecules", "numbers", atoms[start : start + step])
            found.update(np.flatnonzero(np.bincount(numbers)).tolist())
        return sorted(found)

    def molecules(self, ids: ArrayLike | None = None) -> Iterator[Molecule]:
        """Streams them in the order given, in bounded memory, without their properties."""
        snapshot = self.snapshot()
        rows = _rows(
            snapshot, "molecules", snapshot.column("molecules", "id") if ids is None else ids
        )
        windows = np.cumsum(snapshot.column("molecules", "size")[rows]) // (4 * ingest.BATCH_ATOMS)
        for part in np.split(rows, np.flatnonzero(np.diff(windows)) + 1):
            atoms = [snapshot.take_atoms("molecules", c, part) for c in ("numbers", "positions")]
            fields = ("charge", "multiplicity", "name", "smiles", "geometry")
            scalars = [snapshot.take("molecules", c, part).tolist() for c in fields]
            yield from itertools.starmap(Molecule, zip(*atoms, *scalars, strict=True))

    def batches(self, ids: ArrayLike | None = None, size: int = 1000) -> Iterator[list[Molecule]]:
        molecules = self.molecules(ids)
        while batch := list(itertools.islice(molecules, size)):
            yield batch

    # Properties

    def properties(self) -> list[Property]:
        return properties.list_properties(self.snapshot().state)

    def resolve(self, name: str) -> Property:
        """The property spelled `gap`, `gap@SOURCE`, or, to merge, `gap@A,B` or `gap@all`."""
        return properties.resolve(self.snapshot().state, name)

    def values(self, name: str) -> tuple[Ids, NDArray[np.float64]]:
        """The ids of the molecules that have the property, in the store's order, and its values."""
        view = self.frozen()
        values = view.values_of(name, view.ids())
        return view.ids()[~np.isnan(values)], values[~np.isnan(values)]

    def values_of(self, name: str, ids: ArrayLike) -> NDArray[np.float64]:
        """NaN where a molecule has none. Of merged sources, the first that has one gives it."""
        snapshot = self.snapshot()
        return snapshot.values(properties.resolve(snapshot.state, name).codes, ids)

    def forces(self, name: str, ids: ArrayLike) -> dict[int, NDArray[np.float64]]:
        """By id, the forces (atoms, 3) that came from the same source as the property's value."""
        snapshot, ids = self.snapshot(), np.asarray(ids, np.int64)
        found: dict[int, NDArray[np.float64]] = {}
        for code in properties.resolve(snapshot.state, name).codes:
            valued = snapshot.find("values", ids, code) != ABSENT
            found |= snapshot.forces(snapshot.state["properties"][code]["source"], ids[valued])
            ids = ids[~valued]
        return found

    def sources(self) -> list[Record]:
        """Each has a name and a kind: `file`, with files, or `dft`, with settings and versions."""
        snapshot = self.snapshot()
        sources = [dict(source) for source in snapshot.state["sources"]]
        owners, paths = (snapshot.column("inputs", name).tolist() for name in ("id", "path"))
        for owner, path in zip(owners, paths, strict=True):
            sources[owner].setdefault("files", []).append(path)
        return sources

    # DFT

    def add_labels(
        self, method: Provenance, labels: Sequence[Label], units: Mapping[str, str] = {}
    ) -> None:
        """A value that the method already has is kept; forces and densities may come later."""
        if labels:
            with self.transaction() as draft:
                _rows(draft, "molecules", [label.id for label in labels])
                source = _open_method(draft, method)
                ingest.append_values(draft, source, labels, units, novel=False)
                ingest.append_atomwise(draft, source, labels)
                own = [p["count"] for p in draft.state["properties"] if p["source"] == source]
                record = draft.state["sources"][source]
                credited = sum(spell["molecules"] for spell in record.get("versions", []))
                _credit(record, method.versions, max(own, default=0) - credited)

    def labelled(self, method: Settings | None = None, forces: bool = False) -> Ids:
        """The molecules with an atomization energy (or forces) by that method, or by any source."""
        snapshot = self.snapshot()
        source = _find_method(snapshot, method) if method else None
        if forces:
            ids, codes = snapshot.column("forces", "id"), snapshot.column("forces", "code")
            return np.unique(ids if source is None else ids[codes == source])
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
                _rows(draft, "molecules", columns["id"])
                draft.append("failures", columns)

    def failures(self, method: Settings | None = None, logs: bool = True) -> list[Failure]:
        """Each molecule's latest failure by each method, unless that method has labelled it."""
        snapshot = self.snapshot()
        ids, codes = (snapshot.column("failures", name) for name in ("id", "code"))
        found = []
        for source in [_find_method(snapshot, method)] if method else np.unique(codes).tolist():
            rows = np.flatnonzero(codes == source)
            rows = rows[~np.isin(ids[rows], _labelled(snapshot, source))]
            latest = dict(zip(ids[rows].tolist(), rows, strict=True))
            rows = np.array([*latest.values()], np.int64)
            causes = snapshot.take("failures", "cause", rows)
            texts = snapshot.take("failures", "log", rows) if logs else [""] * len(rows)
            for fields in zip(latest, causes, texts, strict=True):
                found.append(Failure(*fields, method=snapshot.state["sources"][source]["name"]))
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

    # Features

    def add_features(
        self, preset: Provenance, labels: Arrays, ids: ArrayLike, values: ArrayLike
    ) -> int:
        """Store the rows (molecules, features) that are new. Each label is (features,)."""
        ids, values = np.asarray(ids, np.int64), np.asarray(values, np.float32)
        if len(values) != len(ids) or any((len(a),) != values.shape[1:] for a in labels.values()):
            raise TypeError(f"{values.shape} features do not match their ids or their labels")
        table = FEATURES + preset.settings.key
        with self.transaction() as draft:
            _rows(draft, "molecules", ids)
            if len(new := ingest.new_rows(draft, table, ids)):
                draft.append(table, {"id": ids[new], "values": values[new]})
                record = draft.state["tables"][table]
                if "labels" not in record:
                    record["labels"] = draft.write(f"{table}-labels", ingest.portable(labels), {})
                record |= {"name": preset.name, "settings": preset.settings.describe()}
                _credit(record, preset.versions, len(new))
        return len(new)

    def missing_features(self, key: str, ids: ArrayLike | None = None) -> Ids:
        """Of those molecules, or of all, the ones that the feature set lacks."""
        ids = self.ids() if ids is None else np.asarray(ids, np.int64)
        return ids[self.snapshot().find(FEATURES + key, ids) == ABSENT]

    def features(self, key: str, ids: ArrayLike) -> NDArray[np.float32]:
        """(molecules, features), in the order given. Memory beyond the result is one chunk."""
        snapshot = self.snapshot()
        return snapshot.take(FEATURES + key, "values", _rows(snapshot, FEATURES + key, ids))

    def feature_labels(self, key: str) -> dict[str, NDArray[Any]]:
        entry = self.snapshot().state["tables"][FEATURES + key]["labels"]
        return open_segment(self.path, entry).read_all()

    def feature_sets(self) -> list[FeatureSet]:
        snapshot = self.snapshot()
        return [
            FeatureSet(
                table.removeprefix(FEATURES),
                record["name"],
                record["settings"],
                record["versions"],
                snapshot.length(table),
                record["columns"]["values"]["shape"][0],
            )
            for table, record in snapshot.state["tables"].items()
            if table.startswith(FEATURES)
        ]

    def drop_features(self, key: str) -> None:
        with self.transaction() as draft:
            draft.state["tables"].pop(FEATURES + key, None)

    # Training runs

    def add_run(self, key: str, target: str, record: Record, arrays: Arrays, model: Path) -> Run:
        """Store a run with a copy of its model file. If the key is taken, that run stays."""
        with self.transaction() as draft:
            if key not in draft.state["runs"]:
                attachments = {MODEL_FILE: model.read_bytes()}
                entry = draft.write("run", ingest.portable(arrays), {"record": record}, attachments)
                draft.state["runs"][key] = {"target": target, "time": now(), "segments": [entry]}
            return _run(draft, key)

    def run(self, key: str) -> Run | None:
        snapshot = self.snapshot()
        return _run(snapshot, key) if key in snapshot.state["runs"] else None

    def runs(self) -> list[Run]:
        """Oldest first."""
        snapshot = self.snapshot()
        return [_run(snapshot, key) for key in snapshot.state["runs"]]

    def current_runs(self) -> dict[str, Run]:
        """By target, the run whose model is in use."""
        snapshot = self.snapshot()
        return {target: _run(snapshot, key) for target, key in snapshot.state["current"].items()}

    def make_current(self, run: Run) -> None:
        with self.transaction() as draft:
            draft.state["current"][draft.state["runs"][run.key]["target"]] = run.key


def _rows(snapshot: Snapshot, table: str, ids: ArrayLike) -> Ids:
    rows = snapshot.find(table, ids)
    if len(absent := np.asarray(ids)[rows == ABSENT]):
        raise MolscatterError(f"{snapshot.root}: {table} lacks the molecule with id {absent[0]}")
    return rows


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
        if entry["column"] == LABEL and source in (None, entry["source"])
    ]
    if not codes:
        return np.empty(0, np.int64)
    ids = snapshot.column("values", "id")[np.isin(snapshot.column("values", "code"), codes)]
    if len(codes) == 1:
        return ids
    ids = np.sort(ids)  # np.unique is many times slower on a million hashes
    return ids[np.diff(ids, prepend=-1) != 0]


def _credit(record: Record, versions: Mapping[str, str], count: int) -> None:
    """Note which versions computed the next `count` molecules, in the order they are stored."""
    spells = record.setdefault("versions", [])
    if count:
        if not spells or spells[-1]["packages"] != versions:
            spells.append({"packages": dict(versions), "since": now(), "molecules": 0})
        spells[-1]["molecules"] += count


def _run(snapshot: Snapshot, key: str) -> Run:
    record = snapshot.state["runs"][key]
    segment = open_segment(snapshot.root, record["segments"][0])
    return Run(key, record["target"], record["time"], segment)
