"""The molecules of a store, and their properties."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.errors import MolscatterError, unknown
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.output.receipts import Receipts
from molscatter.storage import ingest, properties
from molscatter.storage.records import Added, ForceColumn, Property, Source, Versions
from molscatter.storage.snapshot import ABSENT, Ids, Snapshot
from molscatter.storage.transaction import Transaction, transaction


class MoleculeStore:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self._cache: dict[tuple[str, str], Any] = {}
        self._frozen: Snapshot | None = None
        self.snapshot()  # refuses what is not a store, or a newer one

    @classmethod
    def existing(cls, path: str | Path) -> Self:
        """For readers, to whom a mistyped path must not look like an empty store."""
        store = cls(path)
        return store if store.path.exists() else store.require_molecules()

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self.path.absolute(),)

    def __len__(self) -> int:
        return self.snapshot().length("molecules")

    def __bool__(self) -> bool:
        return True

    @property
    def receipts(self) -> Receipts:
        return Receipts(self.path / "outputs")

    def snapshot(self) -> Snapshot:
        return self._frozen or Snapshot(self.path, self._cache)

    def transaction(self) -> AbstractContextManager[Transaction]:
        return transaction(self.path, self._cache)

    def frozen(self) -> Self:
        """A view whose reads all see the present state, whatever is written later."""
        view = type(self)(self.path.absolute())
        view._frozen = self._frozen or Snapshot(view.path, self._cache)
        return view

    def require_molecules(self) -> Self:
        if not len(self):
            exists = self.path.exists()
            cause = f"the store {self.path} is empty" if exists else f"no store at {self.path}"
            raise MolscatterError(
                f"{cause}: it has no molecules; run `molscatter add` or `molscatter generate` first"
            )
        return self

    def add(
        self,
        molecules: Iterable[Molecule],
        files: Sequence[Path] = (),
        source: str | None = None,
        quantities: Mapping[str, Quantity] = {},
        graphs: Mapping[int, int] = {},
        replace: bool = False,
    ) -> Added:
        """Store what is new of a stream of molecules, with their properties and forces.

        The values belong to the named `source`; else to the source that already holds one of
        `files`; else to a new one named after the first file. `quantities` is by column.
        `graphs`, by id, spares computing graph keys. Both may be filled as the stream is read. If
        the stream raises, nothing is stored.
        """
        if replace:
            raise NotImplementedError
        batches = ingest.batches(molecules)
        if (first := next(batches, None)) is None:
            return Added()
        with self.transaction() as draft:
            job = ingest.Import(draft, files, source, quantities)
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
        return snapshot.take("molecules", name, rows_of(snapshot, "molecules", ids))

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
        rows = rows_of(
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
        known = properties.resolve(snapshot.state, name)
        for code, force_code in zip(known.codes, known.force_codes, strict=True):
            valued = snapshot.find("values", ids, code) != ABSENT
            if force_code is not None:
                found |= snapshot.forces(force_code, ids[valued])
            ids = ids[~valued]
        return found

    def force_columns(self) -> list[ForceColumn]:
        state = self.snapshot().state
        return [
            ForceColumn(entry["column"], state["sources"][entry["source"]]["name"], code, count)
            for code, entry in enumerate(state["force_columns"])
            if (count := entry["count"])
        ]

    def including_removed(self) -> Self:
        """A frozen view in which removed molecules and values are still there."""
        return self.frozen()

    def sources(self) -> list[Source]:
        snapshot = self.snapshot()
        owners, paths = (snapshot.column("inputs", name).tolist() for name in ("id", "path"))
        columns = snapshot.state["properties"]
        return [
            Source(
                name=entry["name"],
                code=code,
                is_computed=entry["kind"] == "dft",
                time=entry["time"],
                settings=entry.get("settings", {}),
                versions=tuple(Versions(**spell) for spell in entry.get("versions", [])),
                files=tuple(p for owner, p in zip(owners, paths, strict=True) if owner == code),
                counts={c["column"]: c["count"] for c in columns if c["source"] == code},
                forces=entry.get("forces", 0),
                densities=entry.get("densities", 0),
            )
            for code, entry in enumerate(snapshot.state["sources"])
        ]

    def source(self, name: str) -> Source:
        by_name = {source.name: source for source in self.sources()}
        if name not in by_name:
            raise unknown("source", name, by_name)
        return by_name[name]


def rows_of(snapshot: Snapshot, table: str, ids: ArrayLike) -> Ids:
    rows = snapshot.find(table, ids)
    if len(absent := np.asarray(ids)[rows == ABSENT]):
        raise MolscatterError(f"{snapshot.root}: {table} lacks the molecule with id {absent[0]}")
    return rows
