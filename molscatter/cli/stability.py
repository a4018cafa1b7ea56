from typing import Annotated

import typer

from molscatter.cli.inputs import CountOption, FilesArgument, SmilesOption, sample_of
from molscatter.cli.options import DeviceOption, PictureOption, SeedOption
from molscatter.cli.outputs import ForceOption

USUAL = ["kymatio-qm7", "readout", "coulomb", "fourier"]


def stability(
    files: FilesArgument = None,
    smiles: SmilesOption = None,
    preset: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"May be repeated.  [default: {', '.join(USUAL)}]"),
    ] = None,
    count: CountOption = 50,
    seed: SeedOption = 0,
    out: PictureOption = None,
    force: ForceOption = False,
    device: DeviceOption = None,
) -> None:
    """Print how far features move under a small deformation, over that deformation's size."""
    import numpy as np

    from molscatter.features.presets import find_preset
    from molscatter.output.progress import progress_bar
    from molscatter.output.tables import print_table
    from molscatter.reports import pictures
    from molscatter.studies.stability import FREQUENCIES, SIZES, modulus_ratios, ratios

    pictures.check_picture_path(out, force=force)
    descriptors = {name: find_preset(name) for name in preset or USUAL}
    molecules = sample_of(files, smiles, count, seed)
    found = {}
    with progress_bar("deforming", len(descriptors)) as advance:
        for name, descriptor in descriptors.items():
            found[name] = ratios(descriptor, molecules, seed=seed)
            advance(1)
    if "fourier" in descriptors:
        for frequency in FREQUENCIES:
            found[f"Fourier modulus at {frequency:g}/Å"] = modulus_ratios(
                frequency, molecules, seed=seed
            )
    print(
        f"relative change over the deformation's size: worst (median) of {len(molecules)} molecules"
    )
    print_table(
        ["size", *(f"{size:g}" for size in SIZES)],
        [
            [name, *(f"{r.max():.3g} ({np.median(r):.2g})" for r in table)]
            for name, table in found.items()
        ],
    )
    if out:
        worst = {
            name: list(zip(SIZES, table.max(axis=1), strict=True)) for name, table in found.items()
        }
        pictures.save_picture(
            pictures.curves({"size of the deformation": worst}, "worst ratio"), out
        )
