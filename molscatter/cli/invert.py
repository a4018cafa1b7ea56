import sys
from typing import Annotated

import typer

from molscatter.cli.inputs import CountOption, FilesArgument, SmilesOption, sample_of
from molscatter.cli.options import DeviceOption, PictureOption, SeedOption
from molscatter.cli.outputs import ForceOption
from molscatter.errors import MolscatterError


def invert(
    files: FilesArgument = None,
    smiles: SmilesOption = None,
    preset: Annotated[str, typer.Option(metavar="NAME", help="Whose coefficients.")] = "readout",
    displace: Annotated[
        float,
        typer.Option(metavar="Å", min=0, max=10, help="The start's noise in each coordinate."),
    ] = 0.3,
    random: Annotated[bool, typer.Option("--random", help="Start from a random cloud.")] = False,
    density: Annotated[
        bool, typer.Option("--density", help="Recover a density, voxel by voxel, from noise.")
    ] = False,
    attempts: Annotated[
        int, typer.Option(min=1, help="Descents, while the coefficients differ.")
    ] = 9,
    count: CountOption = 10,
    seed: SeedOption = 0,
    out: PictureOption = None,
    force: ForceOption = False,
    device: DeviceOption = None,
) -> None:
    """Recover molecules from their coefficients, and print how near each comes, as CSV.

    The picture shows the first one beside its original.
    """
    from molscatter.output.progress import progress_bar
    from molscatter.output.tables import write_csv
    from molscatter.reports import pictures
    from molscatter.steps.invert import VOXEL, check_size, invert_density, invert_geometry

    if density and (random or preset != "readout"):
        raise MolscatterError("--density always starts from noise, and takes no preset")
    pictures.check_picture_path(out, force=force)
    molecules = sample_of(files, smiles, count, seed)
    rows = []
    figure = None
    for molecule in molecules:
        check_size(molecule, density=density)
    with progress_bar("inverting", len(molecules)) as advance:
        for molecule in molecules:
            if density:
                volumes = invert_density(molecule, seed=seed)
                rows.append([molecule.name, volumes.error, volumes.mismatch])
                planes = {
                    "original": volumes.original.max(axis=2),
                    "recovered": volumes.recovered.max(axis=2),
                }
                figure = figure or pictures.slices(planes, VOXEL)
            else:
                found = invert_geometry(
                    molecule,
                    preset=preset,
                    displacement=None if random else displace,
                    attempts=attempts,
                    seed=seed,
                )
                rows.append([molecule.name, found.start_rmsd, found.rmsd, found.mismatch])
                shown = {
                    "original": found.original,
                    f"start, {found.start_rmsd:.2f} Å away": found.start,
                    f"recovered, {found.rmsd:.3f} Å away": found.recovered,
                }
                figure = figure or pictures.geometries(shown)
            advance(1)
    measures = ["error"] if density else ["start_rmsd", "rmsd"]
    write_csv(sys.stdout, ["name", *measures, "mismatch"], rows)
    if out and figure:
        pictures.save_picture(figure, out)
