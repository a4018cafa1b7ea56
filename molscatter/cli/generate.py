from typing import Annotated

import typer

from molscatter.chem.methods import METHODS, chosen_method
from molscatter.cli.options import DEFAULT_STORE, StoreOption


def generate(
    elements: Annotated[
        str, typer.Option(help="Heavy elements; hydrogens fill the rest.")
    ] = "C,N,O",
    min_heavy: Annotated[int, typer.Option(help="Fewest heavy atoms.")] = 1,
    max_heavy: Annotated[int, typer.Option(help="Most heavy atoms.")] = 5,
    count: Annotated[
        int, typer.Option(help="Molecules that these settings should have made, in all.")
    ] = 200,
    seed: Annotated[int, typer.Option(help="Another seed adds other molecules.")] = 0,
    conformers: Annotated[int, typer.Option(help="Most conformers for each molecule.")] = 1,
    displaced: Annotated[
        int, typer.Option(help="Thermally displaced geometries for each conformer.")
    ] = 0,
    temperature: Annotated[float, typer.Option(help="Of the displacements, in K.")] = 300.0,
    relax: Annotated[
        bool, typer.Option("--relax", help="Relax each conformer by a label method.")
    ] = False,
    method: Annotated[
        str | None, typer.Option(help=f"The method of --relax: {' or '.join(METHODS)}.")
    ] = None,
    xc: Annotated[str | None, typer.Option(help="The functional of --relax [pbe0].")] = None,
    basis: Annotated[str | None, typer.Option(help="The basis of --relax [def2-svp].")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="[default: one per core]")] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Make molecules that the store does not have."""
    from molscatter.chem.generation.space import Space
    from molscatter.errors import MolscatterError
    from molscatter.steps import generate as step
    from molscatter.storage.store import Store

    if (method or xc or basis) and not relax:
        raise MolscatterError("--method, --xc and --basis belong to --relax, which is not given")
    chosen = chosen_method(method, xc=xc, basis=basis) if relax else None
    space = Space(
        elements=tuple(elements.split(",")),
        min_heavy=min_heavy,
        max_heavy=max_heavy,
        seed=seed,
        conformers=conformers,
        displaced=displaced,
        temperature=temperature,
    )
    print(step.generate(Store(store), space, count=count, method=chosen, workers=workers))
