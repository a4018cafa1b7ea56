"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from molscatter.features.presets import DEFAULT_PRESET, PRESETS

DEFAULT_STORE = Path("store")
DEFAULT_SPACING = 0.1


def _choose_hardware(context: typer.Context, device: str | None) -> str | None:
    from molscatter.scattering.devices import computing_on

    # The process is the command's own, so it may fork.
    context.with_resource(computing_on(device, n_jobs=-1))
    return device


SpacingOption = Annotated[float, typer.Option(metavar="Å", help="Of a cube file's grid.")]
StoreOption = Annotated[Path, typer.Option("--store", metavar="DIR", help="The store's folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
PresetOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help=f"{', '.join(PRESETS)}.  [default: {DEFAULT_PRESET}]"),
]
EngineOption = Annotated[
    str, typer.Option(metavar="NAME", help="torch, or kymatio for the slow reference.")
]
DeviceOption = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="NAME",
        callback=_choose_hardware,
        help="cpu, cuda or cuda:N.  [default: a GPU that works, or else cpu]",
    ),
]
"""A command only declares it: the choice holds until the command ends."""
FoldsOption = Annotated[
    str | None,
    typer.Option(
        metavar="K|KEY",
        help="A count, or a stored fold column; 0 only fits.  "
        "[default: 5, or past 2000 molecules one test set]",
    ),
]
SeedOption = Annotated[int, typer.Option(min=0, help="For the random choices.")]
PictureOption = Annotated[
    Path | None, typer.Option(metavar="FILE.png", help="Also draw a picture.")
]
