from pathlib import Path
from typing import Annotated

import typer

from molscatter.cli.options import DEFAULT_STORE, StoreOption


def run(
    recipe: Annotated[
        Path | None, typer.Argument(metavar="[RECIPE.toml]", help="[default: a small built-in one]")
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="cpu, cuda or cuda:N.  [default: a GPU that works]"),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Run the whole pipeline: molecules, labels, features, a model and its report."""
    from molscatter.flows import server

    server.connect()  # it starts while the rest is imported

    from molscatter.flows.recipe import BUILT_IN
    from molscatter.steps.journal import recording

    with recording(store, recipe or BUILT_IN):
        _carry_out(recipe or BUILT_IN, store, device)


def _carry_out(recipe: Path, store: Path, device: str | None) -> None:
    from molscatter.flows import server
    from molscatter.flows.recipe import load_recipe
    from molscatter.storage.store import Store

    loaded = load_recipe(recipe)

    from molscatter.flows.checks import check, check_schedule
    from molscatter.flows.pipeline import pipeline
    from molscatter.scattering.devices import computing_on

    # Not the shared `DeviceOption`, which would import torch before the server is started.
    with computing_on(device, n_jobs=-1):
        check(loaded, Store(store))
        check_schedule(loaded.schedule)
        server.wait_until_ready()
        pipeline(loaded, store)
