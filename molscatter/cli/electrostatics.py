import sys
from typing import Annotated

import typer

from molscatter.cli.inputs import CountOption, FilesArgument, SmilesOption, sample_of
from molscatter.cli.options import DeviceOption, SeedOption


def electrostatics(
    files: FilesArgument = None,
    smiles: SmilesOption = None,
    precision: Annotated[
        list[float] | None, typer.Option(help="Relative; may be repeated.  [default: 0.1 to 1e-5]")
    ] = None,
    width: Annotated[float, typer.Option(metavar="Å", help="Of each nucleus's Gaussian.")] = 0.225,
    count: CountOption = 10,
    seed: SeedOption = 0,
    device: DeviceOption = None,
) -> None:
    """Print, as CSV, the Coulomb energy of the nuclear charges from a few wavelet norms.

    Energies are in kcal/mol, with the closed form beside them.
    """
    from molscatter.molecules.molecule import naming
    from molscatter.molecules.units import COULOMB
    from molscatter.output.tables import write_csv
    from molscatter.studies.electrostatics import closed_form, wavelet_sum

    rows = []
    for molecule in sample_of(files, smiles, count, seed):
        charges = molecule.numbers.astype(float)
        for wanted in precision or [1e-1, 1e-2, 1e-3, 1e-4, 1e-5]:
            with naming(molecule):
                found = wavelet_sum(
                    molecule.positions, charges=charges, width=width, precision=wanted
                )
            exact = closed_form(molecule.positions, charges=charges, width=width)
            energies = [COULOMB * found.energy, COULOMB * exact]
            error = found.energy / exact - 1
            rows.append([molecule.name, wanted, len(found.terms), *energies, error])
    write_csv(sys.stdout, ["name", "precision", "terms", "wavelets", "closed_form", "error"], rows)
