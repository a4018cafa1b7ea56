import sys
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
from molscatter.cli.options import DEFAULT_SPACING, DeviceOption, SpacingOption
from molscatter.cli.outputs import ForceOption
from molscatter.errors import MolscatterError


def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="organic, or a file that `train` saved.")
    ],
    files: FilesArgument = None,
    smiles: SmilesOption = None,
    length_unit: LengthUnitOption = None,
    energy_unit: EnergyUnitOption = None,
    keys: MapOption = None,
    add_hydrogens: AddHydrogensOption = False,
    cube: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the learned densities here, as cube files."),
    ] = None,
    spacing: SpacingOption = DEFAULT_SPACING,
    force: ForceOption = False,
    device: DeviceOption = None,
) -> None:
    """Predict for molecules, as CSV with one row for each record, in order.

    Exits with 3 if some records got no prediction, and with 1 if none did.
    """
    from molscatter import load_model
    from molscatter.chem.dft.sampled import with_fitted_densities
    from molscatter.chem.readers import Remarks, Units, read_records
    from molscatter.models.model import Model
    from molscatter.output.tables import write_csv
    from molscatter.steps.predict import Row, predict

    units = Units.declared(energy_unit or (), length_unit, keys or ())
    # Only its density tells a cube's charge.
    records = read_records(files or (), smiles or (), units, add_hydrogens=add_hydrogens)
    records = with_fitted_densities(records)
    loaded = load_model(model)
    remarks = Remarks()
    if cube:
        from molscatter.steps.cubes import CubeRow, predict_cubes

        operator = loaded
        if isinstance(loaded, Model):
            operator = loaded.densities and loaded.densities.operator
        if not operator:
            raise MolscatterError(f"{model} predicts no densities; train --target electron_density")
        rows = predict_cubes(operator, records, remarks, cube, spacing, force=force)
        write_csv(sys.stdout, CubeRow._fields, rows)
    elif isinstance(loaded, Model):
        write_csv(sys.stdout, Row._fields, predict(loaded, records, remarks))
    else:
        raise MolscatterError(f"{model} predicts densities; give --cube a folder to write them to")
    if remarks.rejected:
        raise typer.Exit(SOME_REJECTED)
