"""How molecules are given, and the status for some bad ones."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from molscatter.molecules.molecule import Molecule

SOME_REJECTED = 3

FilesArgument = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="FILE...",
        help="XYZ, extended XYZ, SDF, MOL, MOL2, PDB, SMILES, CSV or cube, gzipped or not, or "
        "folders of them; Excel workbooks; quantum-chemistry outputs; MD17, ANI and SPICE "
        "archives; any other format that ASE reads.",
    ),
]
SmilesOption = Annotated[
    list[str] | None,
    typer.Option("--smiles", metavar="'SMILES [NAME]'", help="A molecule. May be repeated."),
]
EnergyUnitOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[PROPERTY=]UNIT",
        help="eV, hartree, kJ/mol or kcal/mol: of one property, or of the forces and all with "
        "'energy' in their name. Forces may have their own: forces=hartree/bohr. May be repeated.",
    ),
]
LengthUnitOption = Annotated[
    str | None, typer.Option(metavar="UNIT", help="Of the coordinates: angstrom or bohr.")
]
MapOption = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="KEY=NAME[:UNIT]",
        help="Read a key or column under another name, such as energy, forces, gradient, charge, "
        "multiplicity or name: --map E=energy:hartree. May be repeated.",
    ),
]
AddHydrogensOption = Annotated[
    bool,
    typer.Option(
        "--add-hydrogens",
        help="Guess the hydrogens of XYZ, PDB or MOL2 coordinates that have none, from the bond "
        "lengths. Check the formulas: a tautomer or a zwitterion may come out wrong.",
    ),
]
CountOption = Annotated[
    int, typer.Option(min=1, help="Take this many of the molecules, at random.")
]


def sample_of(
    files: list[Path] | None, smiles: list[str] | None, count: int, seed: int
) -> list["Molecule"]:
    """In input order. Bad records are named on stderr."""
    import heapq
    import random

    from molscatter.chem.readers import Remarks, read_records

    remarks, draw = Remarks(), random.Random(seed).random
    kept: list[tuple[float, int, Molecule]] = []
    for place, record in enumerate(read_records(files or (), smiles or ())):
        if record.molecule is None or len(record.molecule.numbers) < 2:
            remarks.reject(record, record.error or "a lone atom has no geometry to study")
            continue
        remarks.accept(record)
        push = heapq.heappush if len(kept) < count else heapq.heappushpop
        push(kept, (draw(), place, record.molecule))
    remarks.finish()
    return [molecule for _, _, molecule in sorted(kept, key=lambda entry: entry[1])]
