"""The Prefect task that labels molecules, wherever it runs."""

import time
from pathlib import Path

from numpy.typing import ArrayLike
from prefect import task
from prefect.cache_policies import NO_CACHE

from molscatter.flows.recipe import Label, Needed
from molscatter.steps.label import Labelling, label
from molscatter.storage.store import Store


@task(name="label", cache_policy=NO_CACHE)
def label_batch(
    store: Path, needed: Needed, table: Label, ids: ArrayLike | None, deadline: float | None
) -> Labelling:
    """No molecule starts after `deadline`, a `time.time()`."""
    return label(
        store=Store(store),
        method=needed.method,
        ids=ids,
        forces=needed.forces,
        density=needed.density,
        skip_unfit=table.skip_unfit,
        workers=table.workers,
        timeout=table.timeout,
        memory=table.memory,
        seconds=None if deadline is None else max(deadline - time.time(), 0),
    )
