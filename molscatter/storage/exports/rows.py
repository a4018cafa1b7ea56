"""A store molecule by molecule, with values and forces under the headings that an export uses."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from molscatter.molecules.molecule import Molecule
from molscatter.storage.records import ForceColumn, Ids, Property
from molscatter.storage.store import Store
from molscatter.storage.tables import properties

BATCH = 5000
LARGEST_INTEGER = 1e15  # floats are whole numbers from 2**53 on, whatever they were meant to be
type Advance = Callable[[int], None]


@dataclass(frozen=True)
class Row:
    """One molecule, with those of the chosen columns that it has."""

    molecule: Molecule
    values: dict[str, float]
    """By heading, as stored. Whole numbers are `int`."""
    forces: dict[str, NDArray[np.float64]]
    """By heading: (atoms, 3), kcal/mol/Å."""


def headings(store: Store, *, reserved: Iterable[str]) -> dict[str, Property]:
    """Each property under a name that is neither reserved nor another's."""
    return properties.headings(store.snapshot().state, reserved)


def export_rows(
    store: Store,
    *,
    columns: Mapping[str, Property],
    force_columns: Mapping[str, ForceColumn],
    advance: Advance = lambda _: None,
    ids: Ids | None = None,
) -> Iterator[Row]:
    """Those molecules, or all, in bounded memory. Both mappings are by heading."""
    snapshot = store.snapshot()
    chosen = store.ids() if ids is None else ids
    for number, batch in enumerate(store.batches(chosen, size=BATCH)):
        ids = chosen[number * BATCH :][:BATCH]
        empty = (Row(molecule, values={}, forces={}) for molecule in batch)
        rows = dict(zip(ids.tolist(), empty, strict=True))
        for heading, known in columns.items():
            values = snapshot.values(known.codes, ids).tolist()
            for row, value in zip(rows.values(), values, strict=True):
                if value.is_integer() and abs(value) < LARGEST_INTEGER:
                    row.values[heading] = int(value)
                elif not math.isnan(value):
                    row.values[heading] = value
        for heading, column in force_columns.items():
            for id_, forces in snapshot.forces(column.code, ids).items():
                rows[id_].forces[heading] = forces
        yield from rows.values()
        advance(len(batch))
