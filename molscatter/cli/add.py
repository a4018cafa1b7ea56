import gc
from typing import Annotated

import typer

from molscatter.cli.inputs import (
    SOME_REJECTED,
    AddHydrogensOption,
    EnergyUnitOption,
    FilesArgument,
    LengthUnitOption,
    MapOption,
    SmilesOption,
)
from molscatter.cli.options import DEFAULT_STORE, StoreOption


def add(
    files: FilesArgument = None,
    smiles: SmilesOption = None,
    energy_unit: EnergyUnitOption = None,
    length_unit: LengthUnitOption = None,
    keys: MapOption = None,
    add_hydrogens: AddHydrogensOption = False,
    source: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Pool the values with others added under this name."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Correct the values that this source gave before.")
    ] = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Import molecules with their numeric properties.

    Exits with 3 if some records or values were refused, and with 1 if all were.
    """
    from molscatter.chem.readers import Units
    from molscatter.output.progress import counted, printable
    from molscatter.steps.add import add
    from molscatter.storage.store import Store

    # Reading makes millions of small objects, which the collector would scan again and again.
    gc.set_threshold(2_000_000)
    units = Units.declared(energy_unit or (), length_unit, keys or ())
    result = add(
        Store(store),
        paths=files or (),
        smiles=smiles or (),
        units=units,
        source=source,
        replace=replace,
        add_hydrogens=add_hydrogens,
    )
    added = result.added
    others = {
        "already stored": added.known,
        "values replaced": added.replaced,
        "left out as removed": added.removed,
        "skipped": result.rejected,
        "values in conflict": len(added.conflicts),
    }
    print(
        f"added {counted(added.molecules, 'molecule')}",
        *(f"{count} {what}" for what, count in others.items() if count),
        sep=", ",
    )
    if result.properties:
        counts = (f"{name} ({count})" for name, count in result.properties.items())
        print(printable(f"properties: {', '.join(counts)}"))
    if not result.is_complete:
        raise typer.Exit(SOME_REJECTED)
