"""Reading the electron densities that a label method or a cube file left in the store."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from molscatter.density import Density
from molscatter.errors import MolscatterError, unknown
from molscatter.storage.engine.snapshot import ABSENT, Ids
from molscatter.storage.engine.state import DENSITIES
from molscatter.storage.store import Store

TABLE = "densities"
AT_ONCE = 1000  # molecules, which bounds the memory


def load_densities(path: str | Path = "store", source: str | None = None) -> dict[int, Density]:
    """A store's electron densities, by molecule id, in the store's order.

    Args:
        path: The store's folder.
        source: The method or the import that they come from, if several have densities.
    """
    store = Store.existing(path).frozen()
    code = density_source(store, source)
    ids = store.ids()[np.isin(store.ids(), with_density(store, code))]
    return dict(zip(ids.tolist(), read_densities(store, code, ids), strict=True))


def density_source(store: Store, name: str | None = None) -> int:
    """The code of the source with that name, or of the only method, or file, with densities."""
    sources = store.snapshot().state.sources
    known = {source.name: code for code, source in enumerate(sources) if source.densities}
    if not known:
        raise MolscatterError("the store has no densities; run `molscatter label --density`")
    computed = [code for code in known.values() if sources[code].is_computed]
    if name is None and len(computed) == 1:
        return computed[0]
    if name is None and len(known) > 1:
        raise MolscatterError(
            f"the densities come from several sources; name one of {', '.join(known)}"
        )
    if name is not None and name not in known:
        raise unknown("source of densities", name, known)
    return known[name or next(iter(known))]


def with_density(store: Store, source: int) -> Ids:
    """The molecules that have a density from the source with that code."""
    return store.snapshot().ids_with(DENSITIES, source)


def read_densities(store: Store, source: int, ids: ArrayLike) -> Iterator[Density]:
    """Streams them in the order given."""
    snapshot, ids = store.snapshot(), np.asarray(ids, np.int64)
    rows, molecules = snapshot.find(DENSITIES, ids, source), store.molecules(ids)
    absent = ids[rows == ABSENT]
    if len(absent):
        raise MolscatterError(
            f"{len(absent)} molecules, such as {store.column('name', absent[:1]).item()!r}, "
            f"have no density from {snapshot.state.sources[source].name}; "
            "`molscatter label --density` computes them"
        )
    for start in range(0, len(rows), AT_ONCE):
        part = rows[start : start + AT_ONCE]
        frees = snapshot.take_atoms(DENSITIES, "free", part)
        bondings = snapshot.take_atoms(DENSITIES, "bonding", part)
        for free, bonding, molecule in zip(frees, bondings, molecules, strict=False):
            yield Density(molecule.numbers, molecule.positions, free=free, bonding=bonding)
