from pathlib import Path
from typing import Annotated

import typer

from molscatter.cli.options import DEFAULT_STORE, StoreOption


def export(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="Ends in .csv, .extxyz or .zarr.")],
    store: StoreOption = DEFAULT_STORE,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a file that is not an earlier export.")
    ] = False,
) -> None:
    """Write the molecules and their properties for other programs."""
    from molscatter.progress import printable
    from molscatter.steps.export import export
    from molscatter.storage.store import Store

    print(printable(f"wrote {export(Store(store), out, force)} molecules to {out}"))
