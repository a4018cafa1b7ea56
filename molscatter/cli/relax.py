from pathlib import Path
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
from molscatter.cli.options import DeviceOption
from molscatter.cli.outputs import ForceOption


def relax(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="organic, or a saved model that has forces.")
    ],
    out: Annotated[Path, typer.Option(metavar="OUT.extxyz", help="Where the minima go.")],
    files: FilesArgument = None,
    smiles: SmilesOption = None,
    length_unit: LengthUnitOption = None,
    energy_unit: EnergyUnitOption = None,
    keys: MapOption = None,
    add_hydrogens: AddHydrogensOption = False,
    force: ForceOption = False,
    device: DeviceOption = None,
) -> None:
    """Relax molecules to minima of a model, and write them with their energies.

    Coordinates go to the nearest minimum, and SMILES to the lowest of several conformers.
    Exits with 3 if some records could not be relaxed, and with 1 if none could.
    """
    from molscatter.chem.readers import Remarks, Units, read_records
    from molscatter.models.relaxing import model_with_forces
    from molscatter.output.progress import counted, printable
    from molscatter.steps.relax import check_destination, relax

    check_destination(out, force=force)
    units = Units.declared(energy_unit or (), length_unit, keys or ())
    records = read_records(files or (), smiles or (), units, add_hydrogens=add_hydrogens)
    remarks = Remarks()
    count = relax(model_with_forces(model), records, out, remarks)
    print(printable(f"wrote {counted(count, 'molecule')} to {out}"))
    if remarks.rejected:
        raise typer.Exit(SOME_REJECTED)
