import sys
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


def thermo(
    files: FilesArgument = None,
    smiles: SmilesOption = None,
    reactions: Annotated[
        list[str] | None,
        typer.Option(
            "--reaction",
            metavar="'A + 2 B >> C'",
            help="A balanced reaction in SMILES, whose row has the products less the reactants. "
            "May be repeated.",
        ),
    ] = None,
    model: Annotated[
        str,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="A saved model that has forces. Only organic gives heats of formation.",
        ),
    ] = "organic",
    temperature: Annotated[
        float, typer.Option(metavar="K", help="Of the enthalpy, entropy and free energy.")
    ] = 298.15,
    pressure: Annotated[
        float, typer.Option(metavar="BAR", help="Of the entropy and free energy.")
    ] = 1.0,
    length_unit: LengthUnitOption = None,
    energy_unit: EnergyUnitOption = None,
    keys: MapOption = None,
    add_hydrogens: AddHydrogensOption = False,
    device: DeviceOption = None,
) -> None:
    """Heats of formation, enthalpies, entropies and free energies of gases, as CSV.

    Each molecule is relaxed first. Energies are in kcal/mol and entropies in cal/mol/K.
    Exits with 3 if some rows got no values, and with 1 if none did.
    """
    from itertools import chain

    from molscatter.chem.readers import Remarks, Units, read_records
    from molscatter.models.relaxing import model_with_forces
    from molscatter.models.thermo.ideal_gas import Conditions
    from molscatter.models.thermo.reactions import read_reaction
    from molscatter.output.tables import write_csv
    from molscatter.steps.thermo import Row, Thermo

    conditions = Conditions(temperature, pressure)
    equations = [(text, read_reaction(text)) for text in reactions or ()]
    units = Units.declared(energy_unit or (), length_unit, keys or ())
    records = (
        read_records(files or (), smiles or (), units, add_hydrogens=add_hydrogens)
        if files or smiles or not reactions
        else ()
    )
    remarks = Remarks()
    table = Thermo(model_with_forces(model), conditions, remarks)
    reaction_rows = (table.reaction_row(*equation) for equation in equations)
    write_csv(sys.stdout, Row._fields, chain(table.molecule_rows(records), reaction_rows))
    remarks.finish()
    if remarks.rejected:
        raise typer.Exit(SOME_REJECTED)
