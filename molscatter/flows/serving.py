"""A recipe on its schedule."""

import asyncio
import os
import re
import socket
import tempfile
import time
import zlib
from pathlib import Path

from molscatter.errors import MolscatterError
from molscatter.flows import server
from molscatter.flows.checks import check, check_schedule
from molscatter.flows.locks import held
from molscatter.flows.recipe import Schedule, load_recipe
from molscatter.output.progress import printable, say
from molscatter.storage.store import Store

HOME = ".prefect"
POLL_SECONDS = 2
RETRY_SECONDS = 30


def serve(path: Path, store: Store, port: int | None = None, device: str | None = None) -> None:
    """Runs the recipe at `path` on its schedule, until stopped. `port` is the Prefect server's."""
    recipe = load_recipe(path)
    schedule = recipe.schedule
    if not schedule:
        raise MolscatterError(f"{path} has no [schedule]; add one, or use `molscatter run`")
    check(recipe, store)
    with held(store, "serve", wait=False):
        address = server.connect(store.path / HOME, port)
        check_schedule(schedule)
        server.wait_until_ready()
        print(printable(f"serving {path} {schedule}; Ctrl-C stops it"), flush=True)
        if address:
            password = store.path / HOME / server.PASSWORD_FILE
            print(printable(f"Prefect UI: {address} (password in {password})"), flush=True)
        while True:
            try:
                return _follow(schedule, recipe=path, store=store.path, device=device)
            except Exception:
                if server.is_up():
                    raise
            if address:
                raise MolscatterError(
                    f"the Prefect server ended; see {store.path / HOME}/server.log"
                )
            say("lost the Prefect server; waiting for it to return")
            while not server.is_up():
                time.sleep(RETRY_SECONDS)


def _follow(schedule: Schedule, recipe: Path, store: Path, device: str | None) -> None:
    from prefect.runner import Runner
    from prefect.schedules import Cron, Interval
    from prefect.types.entrypoint import EntrypointType

    from molscatter.flows.scheduled import scheduled_run

    # The runner would make one folder in /tmp for all users, which only the first can write to.
    tempfile.tempdir = os.environ["PREFECT_HOME"]
    runner = Runner(query_seconds=POLL_SECONDS, prefetch_seconds=0, limit=1)
    runner.add_flow(
        scheduled_run,
        name=_deployment_name(store),
        schedule=Cron(schedule.cron, timezone=schedule.timezone)
        if schedule.cron
        else Interval(schedule.interval or 0, timezone=schedule.timezone),
        parameters={
            "recipe": str(recipe.absolute()),
            "store": str(store.absolute()),
            "device": device,
        },
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    asyncio.run(runner.start())


def _deployment_name(store: Path) -> str:
    """One for each store, so that two on a shared server do not take each other's runs."""
    where = f"{socket.gethostname()}:{store.resolve()}"
    name = re.sub(r"[^\w-]", "-", store.resolve().name)
    return f"{name}-{zlib.crc32(os.fsencode(where)):08x}"
