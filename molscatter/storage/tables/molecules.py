"""The molecules of a store, and their properties."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.errors import MolscatterError, unknown
from molscatter.molecules.batches import batches_by_atoms
from molscatter.molecules.geometry import count_atoms
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.output.receipts import Receipts
from molscatter.storage.engine.manifest import read_commit
from molscatter.storage.engine.snapshot import ABSENT, Cache, Ids, Snapshot
from molscatter.storage.engine.state import MOLECULES, VALUES
from molscatter.storage.engine.transaction import Transaction, transaction
from molscatter.storage.records import Added, ForceColumn, Property, Source
from molscatter.storage.tables import importing, properties, sources

WINDOW_ATOMS = 2**20  # read at once while molecules are streamed: 25 MB of positions


class MoleculeStore:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self._cache: Cache = {}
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
        return self.snapshot().count(MOLECULES)

    def __bool__(self) -> bool:
        return True

    @property
    def receipts(self) -> Receipts:
        """Of the exports, reports and models that were written from this store."""
        return Receipts(self.path / "outputs")

    def snapshot(self) -> Snapshot:
        return self._frozen or Snapshot(self.path, read_commit(self.path).state, self._cache)

    def transaction(self, *, repair: bool = False) -> AbstractContextManager[Transaction]:
        return transaction(self.path, self._cache, repair=repair)

    def frozen(self) -> Self:
        """A view whose reads all see the present state, whatever is written later."""
        state = self.snapshot().state
        return self.view_of(self._frozen or Snapshot(self.path.absolute(), state, self._cache))

    def including_removed(self) -> Self:
        """A frozen view in which removed molecules are still there, with their values."""
        state = self.snapshot().state
        return self.view_of(Snapshot(self.path.absolute(), state, self._cache, shows_removed=True))

    def view_of(self, snapshot: Snapshot) -> Self:
        """This store, as that snapshot reads it."""
        view = type(self)(self.path.absolute())
        view._frozen = snapshot
        return view

    def require_molecules(self) -> Self:
        if len(self):
            return self
        if self.snapshot().length(MOLECULES):
            raise MolscatterError(
                f"every molecule of {self.path} was removed; see `molscatter history`"
            )
        exists = self.path.exists()
        cause = f"the store {self.path} is empty" if exists else f"no store at {self.path}"
        raise MolscatterError(
            f"{cause}: it has no molecules; run `molscatter add` or `molscatter generate` first"
        )

    def add(
        self,
        molecules: Iterable[Molecule],
        files: Sequence[Path] = (),
        source: str | None = None,
        quantities: Mapping[str, Quantity] = {},
        graphs: Mapping[int, int] = {},
        replace: bool = False,
    ) -> Added:
        """Store what is new of a stream of molecules, with their values, forces and densities.

        If the stream raises, nothing is stored. What the user has removed stays out.

        Args:
            molecules: The stream.
            files: Where they were read. Without `source`, the values join the source that already
                holds one of these files, or else a new one that is named after the first.
            source: The name of the source that the values belong to.
            quantities: What each column is. It may be filled as the stream is read.
            graphs: Graph keys by id, where they are known already. Likewise.
            replace: Whether a value that differs from the source's stored one takes its place.
        """
        batches = batches_by_atoms(molecules, atoms=importing.BATCH_ATOMS, size=count_atoms)
        first = next(batches, None)
        if first is None:
            return Added()
        with self.transaction() as draft:
            job = importing.Import(
                draft, files=files, name=source, quantities=quantities, replace=replace
            )
            for batch in itertools.chain([first], batches):
                job.add(batch, graphs)
            return job.finish()

    def ids(self) -> Ids:
        """Of all molecules, in the order of their arrival."""
        return self.snapshot().column(MOLECULES, "id")

    def ids_named(self, name: str) -> Ids:
        """The molecule with that id, written in digits; or else those with that name."""
        view = self.frozen()
        ids = view.ids()
        if name.isdecimal() and len(name) < 20 and int(name) in ids:
            return np.array([int(name)])
        return ids[view.column("name") == name] if len(ids) else ids

    def column(self, name: str, ids: ArrayLike | None = None) -> NDArray[Any]:
        """Each molecule's graph, size (atoms), charge, multiplicity, name, smiles or geometry."""
        snapshot = self.snapshot()
        if ids is None:
            return snapshot.column(MOLECULES, name)
        return snapshot.take(MOLECULES, name, snapshot.require(MOLECULES, ids))

    def elements(self) -> list[int]:
        """The atomic numbers that occur, in ascending order."""
        numbers, found = self.column("numbers"), set()
        for start in range(0, len(numbers), WINDOW_ATOMS):
            counts = np.bincount(numbers[start : start + WINDOW_ATOMS])
            found.update(np.flatnonzero(counts).tolist())
        return sorted(found)

    def molecules(self, ids: ArrayLike | None = None) -> Iterator[Molecule]:
        """Streams them in the order given, in bounded memory, without their properties."""
        snapshot = self.snapshot()
        rows = snapshot.rows(MOLECULES) if ids is None else snapshot.require(MOLECULES, ids)
        for part in _windows(rows, snapshot.stored(MOLECULES, "size")[rows]):
            numbers = snapshot.take_atoms(MOLECULES, "numbers", part)
            positions = snapshot.take_atoms(MOLECULES, "positions", part)
            charges, multiplicities, names, smiles, geometries = (
                snapshot.take(MOLECULES, name, part).tolist()
                for name in ("charge", "multiplicity", "name", "smiles", "geometry")
            )
            for index in range(len(part)):
                yield Molecule(
                    numbers=numbers[index],
                    positions=positions[index],
                    charge=charges[index],
                    multiplicity=multiplicities[index],
                    name=names[index],
                    smiles=smiles[index],
                    geometry=geometries[index],
                )

    def reading_order(self, ids: Ids) -> Ids:
        """Indices that sort the ids as they are stored. A stream in that order reads least."""
        return self.snapshot().require(MOLECULES, ids).argsort()

    def batches(self, ids: ArrayLike | None = None, size: int = 1000) -> Iterator[list[Molecule]]:
        """`molecules`, in lists of at most `size`."""
        return map(list, itertools.batched(self.molecules(ids), size))

    def properties(self) -> list[Property]:
        """Every column of every source, oldest first."""
        return properties.list_properties(self.snapshot().state)

    def resolve(self, name: str) -> Property:
        """The property spelled `gap`, `gap@SOURCE`, or, to merge, `gap@A,B` or `gap@all`."""
        return properties.resolve(self.snapshot().state, name)

    def values(self, name: str) -> tuple[Ids, NDArray[np.float64]]:
        """The ids of the molecules that have the property, in the store's order, and its values."""
        view = self.frozen()
        ids = view.ids()
        values = view.values_of(name, ids)
        return ids[~np.isnan(values)], values[~np.isnan(values)]

    def values_of(self, name: str, ids: ArrayLike) -> NDArray[np.float64]:
        """NaN where a molecule has none. Of merged sources, the first that has one gives it."""
        snapshot = self.snapshot()
        return snapshot.values(properties.resolve(snapshot.state, name).codes, ids)

    def forces(self, name: str, ids: ArrayLike) -> dict[int, NDArray[np.float64]]:
        """By id, the forces that are minus the property's gradient: (atoms, 3), kcal/mol/Å."""
        snapshot, ids = self.snapshot(), np.asarray(ids, np.int64)
        known = properties.resolve(snapshot.state, name)
        found: dict[int, NDArray[np.float64]] = {}
        for code, force_code in zip(known.codes, known.force_codes, strict=True):
            has_value = snapshot.find(VALUES, ids, code) != ABSENT
            if force_code is not None:
                found |= snapshot.forces(force_code, ids[has_value])
            ids = ids[~has_value]
        return found

    def each_forces(self, name: str, ids: Ids) -> Iterator[NDArray[np.float64] | None]:
        """Streams `forces` in the order given, in bounded memory. None where there are none."""
        for part in _windows(ids, self.column("size", ids)):
            yield from map(self.forces(name, part).get, part.tolist())

    def force_columns(self) -> list[ForceColumn]:
        """Those of every source, oldest first."""
        state = self.snapshot().state
        return [
            ForceColumn(
                column=entry.column,
                source=state.sources[entry.source].name,
                code=code,
                molecules=entry.count,
            )
            for code, entry in enumerate(state.force_columns)
            if entry.count
        ]

    def sources(self) -> list[Source]:
        """The label methods and the imports, oldest first."""
        return sources.list_sources(self.snapshot())

    def source(self, name: str) -> Source:
        """The source with that name."""
        by_name = {source.name: source for source in self.sources()}
        if name not in by_name:
            raise unknown("source", name, by_name)
        return by_name[name]


def _windows(items: Ids, sizes: NDArray[Any]) -> list[Ids]:
    """Consecutive parts, each of about `WINDOW_ATOMS`."""
    return np.split(items, np.flatnonzero(np.diff(np.cumsum(sizes) // WINDOW_ATOMS)) + 1)
