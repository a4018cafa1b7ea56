"""Labelling on a Dask cluster whose workers share the store's file system."""

import asyncio
from itertools import batched
from pathlib import Path

import numpy as np
from distributed import Client, KilledWorker, Security, WorkerPlugin, connect, get_worker
from numpy.typing import NDArray
from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect_dask import DaskTaskRunner

from molscatter.errors import MolscatterError
from molscatter.flows.label_task import label_batch
from molscatter.flows.recipe import Label, Needed
from molscatter.output.progress import progress_bar, say
from molscatter.steps.label import Labelling
from molscatter.storage.store import Store
from molscatter.workers import MEMORY_SHARE, free_memory

BATCH = 8  # molecules in a task: enough to pay for starting PySCF
CONNECT_SECONDS = 10


class NoTelemetry(WorkerPlugin):
    """Unpickling it imports this package, which turns telemetry off, before any task arrives."""

    name, idempotent = "molscatter", True


def label_on_dask(
    store: Store, needed: Needed, table: Label, ids: NDArray[np.int64], deadline: float | None
) -> Labelling:
    """Dask hands a dead worker's task to another, which skips the labels already stored."""
    address = str(table.dask)
    _prepare(address)
    if deadline is None:
        ids = ids[np.argsort(-store.column("size", ids), kind="stable")]
    batches = [list(batch) for batch in batched(ids.tolist(), BATCH)]

    # A closure, because a flow's parameters are limited to 512 KiB.
    @flow(name="label-on-dask", task_runner=DaskTaskRunner(address=address))
    def scatter() -> None:
        path = store.path.absolute()
        futures = [
            _label_in_thread.submit(path, needed, table, ids=batch, deadline=deadline)
            for batch in batches
        ]
        with progress_bar(f"labelling with {needed.method} on Dask", len(ids)) as advance:
            for batch, future in zip(batches, futures, strict=True):
                try:
                    future.result()
                except KilledWorker:
                    say("every worker that took one batch died; the next run tries it again")
                advance(len(batch))

    scatter()
    # Counted from the store, which also has what dead workers finished.
    left = set(needed.unlabelled(store, ids).tolist())
    tried = set(ids.tolist()) - left
    failures = [failure for failure in store.failures(needed.method) if failure.id in tried]
    return Labelling(labelled=len(tried) - len(failures), failures=failures, postponed=len(left))


@task(name="label", cache_policy=NO_CACHE)
def _label_in_thread(
    store: Path, needed: Needed, table: Label, ids: list[int], deadline: float | None
) -> Labelling:
    """Each of a Dask worker's threads runs a task, with one core and a share of the memory."""
    worker = get_worker()
    available = min(worker.memory_manager.memory_limit or np.inf, free_memory())
    gigabytes = MEMORY_SHARE * available / worker.state.nthreads / 1e9
    share = {"workers": table.workers or 1, "memory": table.memory or gigabytes}
    return label_batch.fn(store, needed, table.model_copy(update=share), ids, deadline)


def _prepare(address: str) -> None:
    try:
        asyncio.run(_reach(address))
        with Client(address, timeout=CONNECT_SECONDS, set_as_default=False) as client:
            client.run_on_scheduler(NoTelemetry)
            client.register_plugin(NoTelemetry())
            if not client.nthreads():
                say(f"waiting for workers to join {address}")
    except (OSError, ValueError, ImportError) as error:
        raise MolscatterError(f"cannot use the Dask scheduler at {address}: {error}") from None


async def _reach(address: str) -> None:
    """A `Client` that fails to connect hangs as it is collected, then prints a traceback."""
    channel = await connect(address, CONNECT_SECONDS, **Security().get_connection_args("client"))
    await channel.close()
