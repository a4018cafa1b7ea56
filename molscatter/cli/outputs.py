"""The option that every command with an output file shares."""

from typing import Annotated

import typer

ForceOption = Annotated[
    bool, typer.Option("--force", help="Replace a file that is not an unchanged earlier output.")
]
