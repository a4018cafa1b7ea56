"""Values, forces and densities on their way into their tables, a column at a time."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.density import DENSITY, Density, with_all_terms
from molscatter.errors import MolscatterError
from molscatter.storage.engine.segment import Arrays
from molscatter.storage.engine.snapshot import ABSENT, Ids, Snapshot
from molscatter.storage.engine.state import DENSITIES, FORCES, MOLECULES, VALUES, State
from molscatter.storage.engine.transaction import Transaction
from molscatter.storage.tables import properties

type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]
SAME_VALUE = 1e-9  # relative: above the round-off of converting units there and back
SAME_TERM = 1e-3  # electrons; a density is fitted anew each time that it is read


def text(strings: Iterable[str]) -> NDArray[np.str_]:
    # Python keeps the bytes of a file name that are not UTF-8 as surrogates, which zarr refuses.
    return np.array(
        [s if s.isascii() else s.encode(errors="backslashreplace").decode() for s in strings], "T"
    )


def portable(arrays: Arrays) -> Arrays:
    """With text in the one string type that zarr specifies."""
    plain = {name: np.asarray(array) for name, array in arrays.items()}
    return {name: a.astype("T") if a.dtype.kind in "UO" else a for name, a in plain.items()}


def new_positions(snapshot: Snapshot, table: str, ids: ArrayLike, code: int | None = None) -> Ids:
    """The positions of the ids that the table lacks, without repeats, in order."""
    first = first_positions(ids)
    first = first[snapshot.find(table, ids, code)[first] == ABSENT]
    return first[~np.isin(np.asarray(ids)[first], snapshot.removed_ids())]


def first_positions(ids: ArrayLike) -> Ids:
    return np.sort(np.unique(ids, return_index=True)[1])


class Offer(ABC):
    """One column's entries for some molecules, which may repeat."""

    table: ClassVar[str]
    column: str
    ids: Ids

    @abstractmethod
    def find_code(self, state: State, source: int) -> int | None:
        """Of this column in that source."""

    @abstractmethod
    def rivals(self, state: State) -> dict[int, int]:
        """The source of each column that may hold the same entries, by the column's code."""

    @abstractmethod
    def arrays(self, snapshot: Snapshot, positions: Ids) -> Arrays:
        """The table's own columns, for those entries."""

    @abstractmethod
    def pairs(self, snapshot: Snapshot, rows: Ids, positions: Ids) -> Floats:
        """(entries, 2): the stored and the offered number, where they are furthest apart."""

    def agree(self, pairs: Floats) -> Mask:
        return np.abs(pairs[:, 0] - pairs[:, 1]) <= SAME_VALUE * np.abs(pairs).max(axis=1)

    def compare(self, snapshot: Snapshot, code: int) -> Floats:
        """`pairs` for every entry, against the column with that code; NaN where it has none."""
        rows = snapshot.find(self.table, self.ids, code)
        positions = np.flatnonzero(rows != ABSENT)
        pairs = np.full((len(self.ids), 2), np.nan)
        pairs[positions] = self.pairs(snapshot, rows[positions], positions)
        return pairs

    def equals_any(self, snapshot: Snapshot, rows: Ids) -> Mask:
        """Which molecules' first entries equal one of those rows, which may be hidden ones."""
        ids, first = np.unique(self.ids, return_index=True)
        rows = rows[np.isin(snapshot.stored(self.table, "id")[rows], ids)]
        positions = first[np.searchsorted(ids, snapshot.stored(self.table, "id")[rows])]
        equal = np.zeros(len(self.ids), bool)
        equal[positions[self.agree(self.pairs(snapshot, rows, positions))]] = True
        return equal


class ValueOffer(Offer):
    table = VALUES

    def __init__(self, column: str, ids: Ids, values: Floats) -> None:
        self.column = column
        self.ids = ids
        self.values = values

    def find_code(self, state: State, source: int) -> int | None:
        return properties.find_column(state, source, self.column)

    def rivals(self, state: State) -> dict[int, int]:
        entries = enumerate(state.columns)
        return {c: e.source for c, e in entries if self.column in (e.column, e.qualified)}

    def arrays(self, snapshot: Snapshot, positions: Ids) -> Arrays:
        return {"value": self.values[positions]}

    def pairs(self, snapshot: Snapshot, rows: Ids, positions: Ids) -> Floats:
        return np.column_stack([snapshot.take(VALUES, "value", rows), self.values[positions]])


class _AtomwiseOffer(Offer):
    compared: ClassVar[str]
    """The array by which two entries are told apart."""

    def __init__(self, column: str, entries: Sequence[tuple[int, Arrays]]) -> None:
        self.column = column
        self.ids = np.array([id_ for id_, _ in entries], np.int64)
        self.entries = [arrays for _, arrays in entries]

    def arrays(self, snapshot: Snapshot, positions: Ids) -> Arrays:
        entries = [self.entries[position] for position in positions]
        sizes = snapshot.stored(MOLECULES, "size")[snapshot.require(MOLECULES, self.ids[positions])]
        columns = {"size": sizes}
        for name in entries[0]:
            if [len(entry[name]) for entry in entries] != sizes.tolist():
                raise MolscatterError(f"{self.table} must have an entry for each atom")
            columns[name] = np.concatenate([entry[name] for entry in entries])
        return columns

    def as_offered(self, stored: NDArray) -> NDArray:
        """A stored entry, in the shape of today's."""
        return stored

    def pairs(self, snapshot: Snapshot, rows: Ids, positions: Ids) -> Floats:
        pairs = np.empty((len(rows), 2))
        for index, stored in enumerate(snapshot.take_atoms(self.table, self.compared, rows)):
            offered = self.entries[positions[index]][self.compared]
            stored = self.as_offered(stored)
            component = np.abs(stored - offered).argmax()
            pairs[index] = stored.flat[component], offered.flat[component]
        return pairs


class ForceOffer(_AtomwiseOffer):
    table = FORCES
    compared = "forces"

    def find_code(self, state: State, source: int) -> int | None:
        return properties.find_force_column(state, source, self.column)

    def rivals(self, state: State) -> dict[int, int]:
        # Under any name, since an export renames them.
        return {code: entry.source for code, entry in enumerate(state.force_columns)}


class DensityOffer(_AtomwiseOffer):
    table = DENSITIES
    compared = "bonding"

    def find_code(self, state: State, source: int) -> int | None:
        return source if state.sources[source].densities else None

    def rivals(self, state: State) -> dict[int, int]:
        return {}

    def as_offered(self, stored: NDArray) -> NDArray:
        return with_all_terms(stored)

    def agree(self, pairs: Floats) -> Mask:
        return np.abs(pairs[:, 0] - pairs[:, 1]) <= SAME_TERM


def value_offers(ids: Sequence[int], values: Sequence[Mapping[str, float]]) -> list[ValueOffer]:
    """From each molecule's values by column. Those that are not finite stand for none."""
    offers = []
    for column in dict.fromkeys(column for own in values for column in own):
        numbers = np.array([own.get(column, np.nan) for own in values], np.float64)
        is_finite = np.isfinite(numbers)
        if is_finite.any():
            offers.append(
                ValueOffer(column, np.array(ids, np.int64)[is_finite], numbers[is_finite])
            )
    return offers


def force_offers(ids: Sequence[int], forces: Sequence[Mapping[str, ArrayLike]]) -> list[ForceOffer]:
    """From each molecule's forces by column: (atoms, 3), kcal/mol/Å."""
    by_column: dict[str, list[tuple[int, Arrays]]] = defaultdict(list)
    for id_, own in zip(ids, forces, strict=True):
        for column, given in own.items():
            array = np.asarray(given, np.float64)
            if array.shape[1:] != (3,):
                raise MolscatterError("forces must have three components for each atom")
            by_column[column].append((id_, {"forces": array}))
    return [ForceOffer(column, entries) for column, entries in by_column.items()]


def density_offers(ids: Sequence[int], densities: Sequence[Density | None]) -> list[DensityOffer]:
    """One offer, or none if no molecule has a density."""
    entries = [
        (id_, {"free": own.free.astype(np.float32), "bonding": own.bonding.astype(np.float32)})
        for id_, own in zip(ids, densities, strict=True)
        if own
    ]
    return [DensityOffer(DENSITY, entries)] if entries else []


class Appender:
    """Gathers entries, so that each table gains one segment however many columns there are."""

    def __init__(self, draft: Transaction) -> None:
        self._draft = draft
        self._parts: dict[str, list[Arrays]] = defaultdict(list)

    def add(self, offer: Offer, code: int, positions: Ids) -> Ids:
        """Queue those entries for the column with that code. Returns the rows they will have."""
        parts = self._parts[offer.table]
        start = self._draft.length(offer.table) + sum(len(part["id"]) for part in parts)
        if len(positions):
            keys: Arrays = {
                "id": offer.ids[positions],
                "code": np.full(len(positions), code, np.int32),
            }
            parts.append({**keys, **offer.arrays(self._draft, positions)})
            add_to_count(self._draft.state, offer.table, code, len(positions))
        return start + np.arange(len(positions))

    def write(self) -> None:
        for table, parts in self._parts.items():
            if parts:
                columns = {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}
                if table == DENSITIES:  # earlier releases stored fewer terms
                    self._draft.widen(table, "bonding", columns["bonding"].shape[-1])
                self._draft.append(table, columns)


def add_to_count(state: State, table: str, code: int, count: int) -> None:
    if table == VALUES:
        state.columns[code].count += count
    elif table == FORCES:
        state.force_columns[code].count += count
    else:
        state.sources[code].densities += count
