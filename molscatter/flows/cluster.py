"""Labelling on a Dask cluster whose workers share the store's file system."""

import asyncio
from pathlib import Path

import numpy as np
from distributed import Client, KilledWorker, Security, WorkerPlugin, connect
from numpy.typing import NDArray
from prefect import flow
from prefect_dask import DaskTaskRunner

from molscatter.errors import MolscatterError
from molscatter.flows.labelling import label_batch
from molscatter.flows.recipe import Recipe
from molscatter.output.progress import progress_bar, say
from molscatter.steps.label import Labelling, unlabelled
from molscatter.storage.store import Store

BATCH = 8  # molecules in a task: enough to pay for starting PySCF
CONNECT_SECONDS = 10


class NoTelemetry(WorkerPlugin):
    """Unpickling it imports this package, which turns telemetry off, before any task arrives."""

    name, idempotent = "molscatter", True


def label_on_dask(
    store: Store, recipe: Recipe, ids: NDArray[np.int64], deadline: float | None
) -> Labelling:
    address = str(recipe.label.dask)
    try:
        asyncio.run(_reach(address))
        with Client(address, timeout=CONNECT_SECONDS, set_as_default=False) as client:
            client.run_on_scheduler(NoTelemetry)
            client.register_plugin(NoTelemetry())
            if not client.nthreads():
                say(f"waiting for workers to join {address}")
    except (OSError, ValueError, ImportError) as error:
        raise MolscatterError(f"cannot use the Dask scheduler at {address}: {error}") from None
    if deadline is None:
        ids = ids[np.argsort(-store.column("size", ids), kind="stable")]

    # A closure, because a flow's parameters are limited to 512 KiB.
    @flow(name="label-on-dask", task_runner=DaskTaskRunner(address=address))
    def scatter() -> None:
        _scatter(store.path.absolute(), recipe, ids.tolist(), deadline)

    scatter()
    # Counted from the store, which also has what dead workers finished.
    wanted = set(ids.tolist())
    failures = [failure for failure in store.failures(recipe.method) if failure.id in wanted]
    left = len(unlabelled(store, recipe.method, ids, recipe.label.forces, recipe.label.density))
    return Labelling(len(ids) - len(failures) - left, failures, postponed=left)


async def _reach(address: str) -> None:
    """A `Client` that fails to connect hangs as it is collected, then prints a traceback."""
    channel = await connect(address, CONNECT_SECONDS, **Security().get_connection_args("client"))
    await channel.close()


def _scatter(store: Path, recipe: Recipe, ids: list[int], deadline: float | None) -> None:
    """Dask hands a dead worker's task to another, which skips the labels already stored."""
    batches = [ids[start : start + BATCH] for start in range(0, len(ids), BATCH)]
    futures = [label_batch.submit(store, recipe, batch, deadline) for batch in batches]
    with progress_bar(f"labelling with {recipe.method} on Dask", len(ids)) as advance:
        for batch, future in zip(batches, futures, strict=True):
            try:
                future.result()
            except KilledWorker:
                say("every worker that took one batch died; the next run tries it again")
            advance(len(batch))
