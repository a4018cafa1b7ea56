"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_STORE = Path("store")

StoreOption = Annotated[Path, typer.Option("--store", metavar="DIR", help="The store's folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
PresetOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="readout (the default), kymatio-qm7 or elements."),
]
EngineOption = Annotated[
    str, typer.Option(metavar="NAME", help="torch, or kymatio for the slow reference.")
]
