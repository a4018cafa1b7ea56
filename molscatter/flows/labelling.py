"""Labels on this machine's cores, or in batches on a Dask cluster."""

from numpy.typing import ArrayLike
from prefect.utilities.annotations import quote

from molscatter.flows.label_task import label_batch
from molscatter.flows.recipe import Label, Needed
from molscatter.steps.label import Labelling
from molscatter.storage.store import Store


def label_molecules(
    store: Store,
    needed: Needed,
    table: Label,
    ids: ArrayLike | None = None,
    deadline: float | None = None,
) -> Labelling:
    """No molecule starts after `deadline`, a `time.time()`."""
    pending = needed.unlabelled(store, ids)
    # A method of milliseconds would spend its time on Dask's tasks.
    if not table.dask or needed.method.in_process or not len(pending):
        return label_batch(store.path, needed, table, ids=quote(ids), deadline=deadline)
    from molscatter.flows.cluster import label_on_dask  # Dask is optional

    return label_on_dask(store, needed, table, ids=pending, deadline=deadline)
