"""Remove molecules or values from a store, keeping their history."""

from collections.abc import Sequence

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.storage.records import Ids, Removed
from molscatter.storage.store import Store

LISTED = 10


def remove(
    store: Store,
    molecules: Sequence[str] = (),
    *,
    property_name: str | None = None,
    source: str | None = None,
    every_match: bool = False,
    with_molecules: bool = False,
    reason: str = "",
) -> Removed:
    """Remove the molecules; or, given a property or a source, only those values.

    Args:
        store: Where from.
        molecules: Names or ids. With none, the values of all molecules go.
        property_name: Such as `gap`, `gap@qm9`, `forces` or `electron_density`.
        source: The name of a source.
        every_match: Whether a name may stand for several molecules.
        with_molecules: Also remove the molecules that are left without any value.
        reason: Kept in the history.
    """
    view = store.require_molecules().frozen()
    found = [_ids_named(view, name, every_match=every_match) for name in molecules]
    ids = np.concatenate(found) if found else None
    if property_name is not None or source is not None:
        return store.remove_values(
            name=property_name, source=source, ids=ids, with_molecules=with_molecules, reason=reason
        )
    if ids is None:
        raise MolscatterError("name the molecules to remove, or give --property or --source")
    return store.remove_molecules(ids, reason=reason)


def _ids_named(store: Store, name: str, *, every_match: bool) -> Ids:
    ids = store.ids_named(name)
    if not len(ids) and len(store.including_removed().ids_named(name)):
        raise MolscatterError(f"{name!r} is already removed; see `molscatter history`")
    if not len(ids):
        raise MolscatterError(f"no molecule of {store.path} has the name or id {name!r}")
    if len(ids) > 1 and not every_match:
        raise MolscatterError(
            f"{len(ids)} molecules are named {name!r}; give --all, or one's id: "
            f"{', '.join(map(str, ids[:LISTED]))}"
        )
    return ids
