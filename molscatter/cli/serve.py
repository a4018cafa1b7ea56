from pathlib import Path
from typing import Annotated

import typer

from molscatter.cli.options import DEFAULT_STORE, DeviceOption, StoreOption


def serve(
    recipe: Annotated[Path, typer.Argument(metavar="RECIPE.toml")],
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Of the Prefect server.  [default: 4200, if free]"),
    ] = None,
    device: DeviceOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Run a recipe on its schedule, until stopped."""
    from molscatter.flows.serving import serve
    from molscatter.storage.store import Store

    serve(recipe, Store(store), port=port, device=device)
