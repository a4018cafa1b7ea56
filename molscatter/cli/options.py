"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_STORE = Path("store")
DEFAULT_SPACING = 0.1

SpacingOption = Annotated[float, typer.Option(metavar="Å", help="Of a cube file's grid.")]
StoreOption = Annotated[Path, typer.Option("--store", metavar="DIR", help="The store's folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
PresetOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="readout (the default), kymatio-qm7, elements; promolecular, learned, scf; planar; "
        "or a baseline: coulomb, coulomb-random, fourier, order-1, planar-order-1, soap.",
    ),
]
EngineOption = Annotated[
    str, typer.Option(metavar="NAME", help="torch, or kymatio for the slow reference.")
]
FoldsOption = Annotated[
    str | None,
    typer.Option(
        metavar="K|KEY",
        help="A count, or a stored fold column; 0 only fits.  "
        "[default: 5, or past 2000 molecules one test set]",
    ),
]
SeedOption = Annotated[int, typer.Option(min=0, help="For the random choices.")]
PictureOption = Annotated[
    Path | None, typer.Option(metavar="FILE.png", help="Also draw a picture.")
]
