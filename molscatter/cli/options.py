"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_STORE = Path("store")

StoreOption = Annotated[Path, typer.Option("--store", metavar="DIR", help="The store's folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
