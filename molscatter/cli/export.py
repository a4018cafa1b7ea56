from pathlib import Path
from typing import Annotated

import typer

from molscatter.cli.options import DEFAULT_SPACING, DEFAULT_STORE, SpacingOption, StoreOption
from molscatter.cli.outputs import ForceOption
from molscatter.errors import MolscatterError

INCOMPLETE = 3


def export(
    out: Annotated[
        Path, typer.Argument(metavar="OUT", help="Ends in .csv, .extxyz, .zarr or .cube.")
    ],
    store: StoreOption = DEFAULT_STORE,
    force: ForceOption = False,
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
    """Write the molecules and their properties, or one density, for other programs.

    Of a damaged store it writes all that can be read, names what is lost, and exits with 3.
    """
    from molscatter.output.progress import counted, printable, say
    from molscatter.storage.store import Store

    if out.suffix.lower() == ".cube":
        from molscatter.steps.cubes import export_cube

        export_cube(
            Store(store),
            out,
            molecule=molecule,
            source=source,
            kind=density,
            spacing=spacing,
            force=force,
        )
        print(printable(f"wrote the {density} density to {out}"))
        return
    if molecule or source or density != "total":
        raise MolscatterError("--molecule, --source and --density are for a .cube file")

    from molscatter.steps.export import export

    exported = export(Store(store), out, force=force)
    print(printable(f"wrote {counted(exported.molecules, 'molecule')} to {out}"))
    for loss in exported.losses:
        say(f"lost: {loss}")
    if exported.losses:
        say("the export is incomplete; `molscatter verify` names the damaged files")
        raise typer.Exit(INCOMPLETE)
