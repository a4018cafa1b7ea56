"""Reading the electron densities that a DFT method or a cube file left in the store."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from molscatter.density import Density
from molscatter.errors import MolscatterError, unknown
from molscatter.storage.properties import sources_with
from molscatter.storage.snapshot import ABSENT, Ids
from molscatter.storage.store import Store

TABLE = "densities"
AT_ONCE = 1000


def load_densities(path: str | Path = "store", source: str | None = None) -> dict[int, Density]:
    """By molecule id, in the store's order. Name the `source` if several have densities."""
    store = Store.existing(path).frozen()
    code = density_source(store, source)
    ids = store.ids()[np.isin(store.ids(), with_density(store, code))]
    return dict(zip(ids.tolist(), read_densities(store, code, ids), strict=True))


def density_source(store: Store, name: str | None = None) -> int:
    """The code of the source with that name, or of the only method, or file, with densities."""
    known = {name: code for code, name in sources_with(store.snapshot().state, TABLE).items()}
    if not known:
        raise MolscatterError("the store has no densities; run `molscatter label --density`")
    sources = store.snapshot().state["sources"]
    if name is None and len(own := [c for c in known.values() if sources[c]["kind"] == "dft"]) == 1:
        return own[0]
    if name is None and len(known) > 1:
        raise MolscatterError(
            f"the densities come from several sources; name one of {', '.join(known)}"
        )
    if name is not None and name not in known:
        raise unknown("source of densities", name, known)
    return known[name or next(iter(known))]


def with_density(store: Store, source: int) -> Ids:
    snapshot = store.snapshot()
    return snapshot.column(TABLE, "id")[snapshot.column(TABLE, "code") == source]


def read_densities(store: Store, source: int, ids: ArrayLike) -> Iterator[Density]:
    snapshot, ids = store.snapshot(), np.asarray(ids, np.int64)
    rows, molecules = snapshot.find(TABLE, ids, source), store.molecules(ids)
    if len(absent := ids[rows == ABSENT]):
        raise MolscatterError(
            f"{len(absent)} molecules, such as {store.column('name', absent[:1]).item()!r}, "
            f"have no density from {snapshot.state['sources'][source]['name']}; "
            "`molscatter label --density` computes them"
        )
    for start in range(0, len(rows), AT_ONCE):
        part = rows[start : start + AT_ONCE]
        columns = [snapshot.take_atoms(TABLE, name, part) for name in ("free", "bonding")]
        for free, bonding, molecule in zip(*columns, molecules, strict=False):
            yield Density(molecule.numbers, molecule.positions, free, bonding)
