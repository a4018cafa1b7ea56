"""What `add` and `predict` share: how molecules are given, and the status for some bad ones."""

from pathlib import Path
from typing import Annotated

import typer

SOME_REJECTED = 3

FilesArgument = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="FILE...",
        help="XYZ, extended XYZ, SDF, MOL, MOL2, PDB, SMILES or CSV, gzipped or not; "
        "any other format that ASE reads; or folders.",
    ),
]
SmilesOption = Annotated[
    list[str] | None,
    typer.Option("--smiles", metavar="'SMILES [NAME]'", help="A molecule. May be repeated."),
]
LengthUnitOption = Annotated[
    str | None, typer.Option(metavar="UNIT", help="Of the coordinates: angstrom or bohr.")
]
