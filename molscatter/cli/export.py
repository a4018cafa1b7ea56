from pathlib import Path
from typing import Annotated

import typer

from molscatter.cli.options import DEFAULT_SPACING, DEFAULT_STORE, SpacingOption, StoreOption
from molscatter.errors import MolscatterError


def export(
    out: Annotated[
        Path, typer.Argument(metavar="OUT", help="Ends in .csv, .extxyz, .zarr or .cube.")
    ],
    store: StoreOption = DEFAULT_STORE,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a file that is not an earlier export.")
    ] = False,
    molecule: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a cube: its name or id.")
    ] = None,
    density: Annotated[
        str,
        typer.Option(metavar="KIND", help="total, valence, deformation, spin or promolecular."),
    ] = "total",
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a cube, if several have densities.")
    ] = None,
    spacing: SpacingOption = DEFAULT_SPACING,
) -> None:
    """Write the molecules and their properties, or one density, for other programs."""
    from molscatter.output.progress import printable
    from molscatter.storage.store import Store

    if out.suffix.lower() == ".cube":
        from molscatter.steps.cubes import stored_density, write_cube

        found = stored_density(Store(store), molecule, source, density)
        write_cube(found, out, density, spacing, force)
        print(printable(f"wrote the {density} density to {out}"))
    elif molecule or source or density != "total":
        raise MolscatterError("--molecule, --source and --density are for a .cube file")
    else:
        from molscatter.steps.export import export

        print(printable(f"wrote {export(Store(store), out, force)} molecules to {out}"))
