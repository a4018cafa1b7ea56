from pathlib import Path
from typing import Annotated

import typer

from molscatter.cli.options import DEFAULT_STORE, StoreOption


def run(
    recipe: Annotated[
        Path | None, typer.Argument(metavar="[RECIPE.toml]", help="[default: a small built-in one]")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Run the whole pipeline: molecules, labels, features, a model and its report."""
    from molscatter.flows import server
    from molscatter.flows.recipe import BUILT_IN, load_recipe
    from molscatter.storage.store import Store

    loaded = load_recipe(recipe or BUILT_IN)
    server.connect()  # it starts while the rest is imported

    from molscatter.flows.checks import check
    from molscatter.flows.pipeline import pipeline

    check(loaded, Store(store))
    server.wait_until_ready()
    pipeline(loaded, store)
