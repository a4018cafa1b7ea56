import sys
from pathlib import Path
from typing import Annotated

import typer

from molscatter.cli.inputs import SOME_REJECTED, FilesArgument, LengthUnitOption, SmilesOption


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `train` saved.")],
    files: FilesArgument = None,
    smiles: SmilesOption = None,
    length_unit: LengthUnitOption = None,
) -> None:
    """Predict for molecules, as CSV with one row for each record, in order.

    Exits with 3 if some records got no prediction, and with 1 if none did.
    """
    from molscatter import load_model
    from molscatter.chem.readers import Remarks, Units, read_records
    from molscatter.steps.predict import Row, predict
    from molscatter.tables import write_csv

    units = Units.declared(length=length_unit)
    records, remarks = read_records(files or (), smiles or (), units), Remarks()
    write_csv(sys.stdout, Row._fields, predict(load_model(model), records, remarks))
    if remarks.rejected:
        raise typer.Exit(SOME_REJECTED)
