"""A store molecule by molecule, with values and forces under the headings that an export uses."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from molscatter.molecules.molecule import Molecule
from molscatter.storage import properties
from molscatter.storage.records import ForceColumn, Property
from molscatter.storage.store import Store

BATCH = 5000
LARGEST_INTEGER = 1e15  # floats are whole numbers from 2**53 on, whatever they were meant to be
Advance = Callable[[int], None]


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
    advance: Advance,
) -> Iterator[Row]:
    """Every molecule in the store's order, in bounded memory. Both mappings are by heading."""
    snapshot = store.snapshot()
    for batch in store.batches(size=BATCH):
        ids = np.array([molecule.id for molecule in batch])
        rows = {molecule.id: Row(molecule, {}, {}) for molecule in batch}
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
