"""DFT on this machine's cores, or in batches on a Dask cluster."""

import time
from pathlib import Path

from numpy.typing import ArrayLike
from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from molscatter.flows.recipe import Recipe
from molscatter.steps import label as step
from molscatter.storage.store import Store


def label_molecules(
    store: Store, recipe: Recipe, ids: ArrayLike | None = None, deadline: float | None = None
) -> step.Labelling:
    """No molecule starts after `deadline`, a `time.time()`."""
    pending = step.unlabelled(store, recipe.method, ids, recipe.label.forces, recipe.label.density)
    if not recipe.label.dask or not len(pending):
        return label_batch(store.path, recipe, quote(pending), deadline)
    from molscatter.flows.cluster import label_on_dask

    return label_on_dask(store, recipe, pending, deadline)


@task(name="label", cache_policy=NO_CACHE)
def label_batch(
    store: Path, recipe: Recipe, ids: ArrayLike, deadline: float | None
) -> step.Labelling:
    options = recipe.label.model_dump(exclude={"xc", "basis", "dask"})
    if recipe.label.dask:
        options["workers"] = recipe.label.workers or 1  # Dask runs a task in each of its threads
    seconds = None if deadline is None else max(deadline - time.time(), 0)
    return step.label(Store(store), recipe.method, ids, seconds=seconds, **options)
