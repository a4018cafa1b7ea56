import sys
from typing import Annotated

import typer

from molscatter.cli.inputs import CountOption, FilesArgument, SmilesOption, sample_of
from molscatter.cli.options import SeedOption


def electrostatics(
    files: FilesArgument = None,
    smiles: SmilesOption = None,
    precision: Annotated[
        list[float] | None, typer.Option(help="Relative; may be repeated.  [default: 0.1 to 1e-5]")
    ] = None,
    width: Annotated[float, typer.Option(metavar="Å", help="Of each nucleus's Gaussian.")] = 0.225,
    count: CountOption = 10,
    seed: SeedOption = 0,
) -> None:
    """Print, as CSV, the Coulomb energy of the nuclear charges from a few wavelet norms.

    Energies are in kcal/mol, with the closed form beside them.
    """
    from molscatter.molecules.molecule import naming
    from molscatter.output.tables import write_csv
    from molscatter.studies.electrostatics import KCAL_PER_MOL, closed_form, wavelet_sum

    rows = []
    for molecule in sample_of(files, smiles, count, seed):
        gaussians = molecule.positions, molecule.numbers.astype(float), width
        for wanted in precision or [1e-1, 1e-2, 1e-3, 1e-4, 1e-5]:
            with naming(molecule):
                found, exact = wavelet_sum(*gaussians, wanted), closed_form(*gaussians)
            energies = [KCAL_PER_MOL * energy for energy in (found.energy, exact)]
            rows.append(
                [molecule.name, wanted, len(found.terms), *energies, found.energy / exact - 1]
            )
    write_csv(sys.stdout, ["name", "precision", "terms", "wavelets", "closed_form", "error"], rows)
